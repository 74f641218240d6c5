//! The way users name a model: `id` or `id[name=value,...]`.

use std::str::FromStr;

use super::{Effort, Model, Param};
use crate::types::failure::{Code, Failure};

const MAX_SPEC_BYTES: usize = 500;

#[derive(Debug, Clone, PartialEq)]
pub struct ModelSpec {
    pub id: String,
    /// `None` for a bare id, which is not the same as empty brackets.
    pub params: Option<Vec<Param>>,
}

impl FromStr for ModelSpec {
    type Err = Failure;

    fn from_str(written: &str) -> Result<Self, Failure> {
        parse(written.trim()).ok_or_else(|| {
            let form = "Write the model as `id` or `id[name=value,...]`, naming each parameter once, \
                        for example `grok-4.6[effort=high,fast=false]`.";
            Code::InvalidModelParameter.because(form).at("model")
        })
    }
}

/// All that a caller has said about the model. The default says nothing.
#[derive(Debug, Clone, Default)]
pub struct ModelRequest {
    pub spec: Option<ModelSpec>,
    /// These are given beside the name. They win over its brackets, and leave a bare id its saved parameters.
    pub params: Vec<Param>,
    /// This is met as nearly as the model allows.
    pub effort: Option<Effort>,
}

impl ModelRequest {
    pub fn named(written: Option<&str>) -> Result<Self, Failure> {
        let spec = written.filter(|written| !written.trim().is_empty()).map(str::parse).transpose()?;
        Ok(Self { spec, ..Self::default() })
    }

    /// The id that is asked for, or else the default's.
    pub fn id<'a>(&'a self, default: &'a Model) -> &'a str {
        self.spec.as_ref().map_or(&default.id, |spec| &spec.id)
    }
}

fn parse(written: &str) -> Option<ModelSpec> {
    if written.len() > MAX_SPEC_BYTES {
        return None;
    }
    let (id, params) = match written.split_once('[') {
        Some((id, rest)) => (id, Some(parse_params(rest.strip_suffix(']')?)?)),
        None => (written, None),
    };
    Some(ModelSpec { id: word(id)?.to_owned(), params })
}

fn parse_params(list: &str) -> Option<Vec<Param>> {
    let mut params: Vec<Param> = Vec::new();
    for pair in list.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (id, value) = pair.split_once('=')?;
        let param = Param::new(word(id)?, word(value)?);
        if params.iter().any(|earlier| earlier.id.eq_ignore_ascii_case(&param.id)) {
            return None;
        }
        params.push(param);
    }
    Some(params)
}

fn word(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|word| !word.is_empty() && !word.contains(['[', ']']))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn empty_brackets_differ_from_a_bare_id() {
        assert_eq!("m".parse::<ModelSpec>().unwrap().params, None);
        assert_eq!(" m [ ] ".parse::<ModelSpec>().unwrap().params, Some(vec![]));
    }

    #[test]
    fn refuses_what_is_not_the_syntax() {
        for written in ["", "[a=b]", "m[", "m]", "m[a]", "m[a=]", "m[a=1,A=2]", "m[a=1]x", "m[a=[1]]"] {
            assert!(written.parse::<ModelSpec>().is_err(), "{written}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn what_is_read_can_be_written_and_read_again(written in r"[ab=, \[\]é]{0,14}") {
            if let Ok(ModelSpec { id, params: Some(params) }) = written.parse() {
                let model = Model { id, params };
                let again: ModelSpec = model.to_string().parse().unwrap();
                prop_assert_eq!(Model { id: again.id, params: again.params.unwrap_or_default() }, model);
            }
        }
    }
}
