//! Choosing the model of a session from the options that the CLI offers.

use serde_json::{Value, json};

use super::Connection;
use crate::model::{Catalogue, Entry, Model, ModelRequest, Parameter};
use crate::types::failure::Result;

impl Connection {
    /// The ids alone. A model's own options appear only once it is chosen.
    pub fn catalogue(&self) -> Catalogue {
        let as_entry = |id: String| Entry {
            aliases: (id == "default").then(|| "auto".to_owned()).into_iter().collect(),
            id,
            ..Entry::default()
        };
        let models = self.offered().into_iter().filter(|option| option.id == "model").flat_map(|option| option.values);
        Catalogue { items: models.map(as_entry).collect() }
    }

    pub async fn choose_model(&mut self, requested: &ModelRequest, default: &Model) -> Result<Model> {
        let catalogue = self.catalogue();
        if catalogue.items.is_empty() {
            return Err(super::unusable("is too old to offer a choice of models".to_owned()));
        }
        let id = catalogue.find(requested.id(default))?.id.clone();
        self.set_option("model", &id).await?;

        let parameters =
            self.offered().into_iter().filter(|option| option.id != "model" && option.id != "mode").collect();
        let model = Entry { id, parameters, ..Entry::default() }.resolve(requested, default)?.model;
        for param in &model.params {
            self.set_option(&param.id, &param.value).await?;
        }
        Ok(model)
    }

    fn offered(&self) -> Vec<Parameter> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let read = |option: &Value| {
            let values = option["options"].as_array()?.iter().filter_map(|choice| text(&choice["value"]));
            Some(Parameter { id: text(&option["id"])?, values: values.collect() })
        };
        self.options.as_array().into_iter().flatten().filter_map(read).collect()
    }

    async fn set_option(&mut self, id: &str, value: &str) -> Result<()> {
        let params = json!({"sessionId": self.session_id, "configId": id, "value": value});
        let mut result = self.call("session/set_config_option", params).await?;
        self.options = result.get_mut("configOptions").map(Value::take).unwrap_or_default();
        Ok(())
    }
}
