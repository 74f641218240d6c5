//! The account's models, and resolving what a user asked for to one whole variant.

use std::collections::BTreeSet;

use super::{Effort, Model, ModelRequest, Param};
use crate::types::failure::{Code, Failure, Result};
use crate::util::text::join;

#[derive(Debug, Clone)]
pub struct Catalogue {
    pub items: Vec<Entry>,
}

#[derive(Debug, Clone, Default)]
pub struct Entry {
    pub id: String,
    pub display_name: Option<String>,
    pub description: Option<String>,
    pub aliases: BTreeSet<String>,
    pub parameters: Vec<Parameter>,
    pub variants: Vec<Variant>,
}

#[derive(Debug, Clone, Default)]
pub struct Parameter {
    pub id: String,
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Variant {
    pub params: Vec<Param>,
    pub is_default: bool,
}

#[derive(Debug)]
pub struct Resolved {
    pub model: Model,
    /// The model has no effort levels, or its brackets already named one.
    pub effort_ignored: bool,
}

impl Catalogue {
    pub fn resolve(&self, requested: &ModelRequest, default: &Model) -> Result<Resolved> {
        self.find(requested.id(default))?.resolve(requested, default)
    }

    pub fn find(&self, name: &str) -> Result<&Entry> {
        if let Some(entry) = self.items.iter().find(|entry| entry.id.eq_ignore_ascii_case(name)) {
            return Ok(entry);
        }
        let has_alias = |entry: &&Entry| entry.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name));
        let (problem, choices) = match self.items.iter().filter(has_alias).collect::<Vec<_>>() {
            only if only.len() == 1 => return Ok(only[0]),
            none if none.is_empty() => ("is not a model of this Cursor account", self.items.iter().collect()),
            several => ("is an alias of several models", several),
        };
        let choices = join(choices.iter().map(|entry| &entry.id), ", ");
        Err(Code::ModelNotFound.because(format!("`{name}` {problem}. Choose one of: {choices}.")).at("model"))
    }
}

impl Entry {
    /// `default` is the user's saved choice. It lends its parameters to a bare id of the same model.
    pub fn resolve(&self, requested: &ModelRequest, default: &Model) -> Result<Resolved> {
        let brackets = requested.spec.as_ref().and_then(|spec| spec.params.as_deref());
        let preferred = if brackets.is_none() && self.id == default.id { default.params.as_slice() } else { &[] };
        let mut required: Vec<Param> = Vec::new();
        for param in requested.params.iter().chain(brackets.unwrap_or_default()) {
            let param =
                self.spelled_as_listed(param)?.filter(|param| required.iter().all(|earlier| earlier.id != param.id));
            required.extend(param);
        }
        let effort_is_free = !required.iter().any(|param| Effort::is_parameter(&param.id));
        let params = self.best_variant(&required, preferred, requested.effort.filter(|_| effort_is_free))?;
        let model = Model { id: self.id.clone(), params };
        let is_unmet = requested.effort.is_some() && requested.effort != model.effort();
        Ok(Resolved { effort_ignored: is_unmet && (!effort_is_free || model.effort().is_none()), model })
    }

    /// What its bare id means.
    pub fn usual_variant(&self, default: &Model) -> Option<Model> {
        Some(self.resolve(&ModelRequest::default(), default).ok()?.model)
    }

    pub fn name(&self) -> &str {
        self.display_name.as_deref().unwrap_or(&self.id)
    }

    /// Each parameter with its values. Some appear only in the variants.
    pub fn choices(&self) -> Vec<(&str, Vec<&str>)> {
        let declared = self.parameters.iter().flat_map(|p| p.values.iter().map(move |value| (&p.id, value)));
        let used = self.variants.iter().flat_map(|variant| &variant.params).map(|param| (&param.id, &param.value));
        let mut choices: Vec<(&str, Vec<&str>)> = Vec::new();
        for (id, value) in declared.chain(used) {
            match choices.iter_mut().find(|(known, _)| known == id) {
                Some((_, values)) if values.contains(&value.as_str()) => {}
                Some((_, values)) => values.push(value),
                None => choices.push((id, vec![value])),
            }
        }
        choices
    }

    pub fn effort_levels(&self) -> BTreeSet<Effort> {
        let efforts = self.choices().into_iter().filter(|(id, _)| Effort::is_parameter(id));
        efforts.flat_map(|(_, values)| values).filter_map(|value| value.parse().ok()).collect()
    }

    /// `None` for `fast=false` on a model that has no fast mode: that is true of it already.
    fn spelled_as_listed(&self, param: &Param) -> Result<Option<Param>> {
        let choices = self.choices();
        let is_effort = Effort::is_parameter(&param.id.to_ascii_lowercase());
        let exact = choices.iter().find(|(id, _)| id.eq_ignore_ascii_case(&param.id));
        let synonym = || choices.iter().find(|(id, _)| is_effort && Effort::is_parameter(id));
        let Some((id, values)) = exact.or_else(synonym) else {
            if param.to_string().eq_ignore_ascii_case("fast=false") {
                return Ok(None);
            }
            let known = join(choices.iter().map(|(id, values)| format!("{id}={}", values.join("|"))), ", ");
            let known = if known.is_empty() { "none" } else { &known };
            return Err(self.refuse(format!("has no parameter `{}`. It has: {known}", param.id)));
        };
        let level = param.value.parse::<Effort>().ok().filter(|_| is_effort);
        let means_the_same =
            |value: &&&str| value.eq_ignore_ascii_case(&param.value) || level.is_some() && value.parse().ok() == level;
        match values.iter().find(means_the_same) {
            Some(value) => Ok(Some(Param::new(id, value))),
            None => Err(self.refuse(format!("has no `{param}`. Choose one of: {}", values.join(", ")))),
        }
    }

    fn best_variant(&self, required: &[Param], preferred: &[Param], effort: Option<Effort>) -> Result<Vec<Param>> {
        let is_fast = |params: &[Param]| params.iter().any(Param::is_fast_mode);
        let may_be_fast = is_fast(required) || is_fast(preferred);
        if self.variants.is_empty() {
            let preferred = preferred.iter().filter_map(|param| self.spelled_as_listed(param).ok()?);
            return Ok(self.unlisted_variant(required.iter().cloned().chain(preferred).collect(), effort));
        }
        // Fast mode costs double, so it is never a side effect of another choice.
        let must_be_slow = !may_be_fast && !self.variants.iter().all(|variant| is_fast(&variant.params));
        let default = self.variants.iter().find(|variant| variant.is_default).or(self.variants.first());
        let default = default.map(|variant| variant.params.as_slice()).unwrap_or_default();
        let lacking = |params: &[Param], wanted: &[Param]| wanted.iter().filter(|p| !params.contains(p)).count();

        let candidates = self.variants.iter().map(|variant| &variant.params);
        let best = candidates
            .filter(|params| lacking(params, required) == 0 && !(must_be_slow && is_fast(params)))
            .min_by_key(|params| {
                let nearness = effort.zip(Effort::among(params)).map(|(wanted, level)| wanted.nearness(level));
                (nearness.is_none(), nearness, lacking(params, preferred), lacking(params, default))
            });
        best.cloned().ok_or_else(|| {
            let variants = join(self.variants.iter().map(|variant| format!("[{}]", join(&variant.params, ","))), " ");
            self.refuse(format!("has no variant with [{}]. It has: {variants}", join(required, ",")))
        })
    }

    /// With no variants to go by, any listed value of each parameter may be sent.
    fn unlisted_variant(&self, wanted: Vec<Param>, effort: Option<Effort>) -> Vec<Param> {
        let pick = |(id, values): (&str, Vec<&str>)| {
            let levels = values.iter().filter_map(|value| Some((*value, value.parse::<Effort>().ok()?)));
            let effort = effort.filter(|_| Effort::is_parameter(id));
            let nearest = effort.and_then(|effort| levels.min_by_key(|(_, level)| effort.nearness(*level)));
            let named = wanted.iter().find(|param| param.id == id).map(|param| param.value.as_str());
            let value = nearest.map(|(value, _)| value).or(named).or((id == "fast").then_some("false"))?;
            Some(Param::new(id, value))
        };
        self.choices().into_iter().filter_map(pick).collect()
    }

    fn refuse(&self, problem: String) -> Failure {
        Code::InvalidModelParameter.because(format!("`{}` {problem}.", self.id)).at("model")
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::model::ModelSpec;

    fn variants(default: &str, others: &[&str]) -> Vec<Variant> {
        let variant = |written: &&str| {
            let spec: ModelSpec = format!("m[{written}]").parse().unwrap();
            Variant { params: spec.params.unwrap(), is_default: *written == default }
        };
        others.iter().chain([&default]).map(variant).collect()
    }

    fn resolve(asked: &str, effort: Option<Effort>) -> Result<String> {
        let grok = ["effort=low,fast=false", "effort=low,fast=true", "effort=high,fast=false", "effort=max,fast=true"];
        let entry = |id: &str, aliases: &[&str], variants| Entry {
            id: id.to_owned(),
            aliases: aliases.iter().map(ToString::to_string).collect(),
            variants,
            ..Entry::default()
        };
        let fast = Parameter { id: "fast".into(), values: vec!["true".into(), "false".into()] };
        let items = vec![
            entry("grok", &["g", "both"], variants("effort=high,fast=true", &grok)),
            entry("saved", &[], variants("effort=high,fast=true", &grok)),
            entry("gpt", &["both"], variants("reasoning=low", &["reasoning=extra-high"])),
            Entry { parameters: vec![fast], ..entry("loose", &[], Vec::new()) },
            entry("plain", &[], Vec::new()),
        ];
        let catalogue = Catalogue { items };
        let saved = Model { id: "saved".into(), params: vec![Param::new("effort", "low"), Param::new("fast", "true")] };
        Ok(catalogue.resolve(&ModelRequest { effort, ..ModelRequest::named(Some(asked))? }, &saved)?.model.to_string())
    }

    #[test]
    fn resolves_to_one_whole_variant() {
        for (asked, effort, expected) in [
            ("grok", None, "grok[effort=high,fast=false]"),
            ("G[Fast=TRUE]", None, "grok[effort=high,fast=true]"),
            ("grok", Some(Effort::Max), "grok[effort=high,fast=false]"),
            ("grok", Some(Effort::Medium), "grok[effort=low,fast=false]"),
            ("grok[effort=high]", Some(Effort::Low), "grok[effort=high,fast=false]"),
            ("", None, "saved[effort=low,fast=true]"),
            ("saved", Some(Effort::High), "saved[effort=high,fast=true]"),
            ("saved[]", None, "saved[effort=high,fast=false]"),
            ("gpt[effort=xhigh,fast=false]", None, "gpt[reasoning=extra-high]"),
            ("loose", None, "loose[fast=false]"),
            ("plain", Some(Effort::High), "plain"),
        ] {
            assert_eq!(resolve(asked, effort).unwrap(), expected, "{asked}");
        }
    }

    #[test]
    fn a_mistake_lists_the_choices() {
        for (asked, choices) in [
            ("grock", "grok, saved, gpt, loose, plain"),
            ("both", "grok, gpt"),
            ("grok[effort=hihg]", "low, high, max"),
            ("grok[speed=1]", "effort=low|high|max, fast=false|true"),
            ("grok[effort=max]", "[effort=max,fast=true]"),
            ("plain[fast=true]", "none"),
        ] {
            let message = resolve(asked, None).unwrap_err().message;
            assert!(message.contains(choices), "{message}");
        }
    }
}
