//! Our agents at Cursor, and the upstream runs that are billed.

use sqlx::types::Json;

use super::{Run, Store, Transaction};
use crate::types::backend::Backend;
use crate::types::event::Usage;
use crate::types::failure::Result;
use crate::util::clock::{self, Millis};

#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Agent {
    pub id: String,
    pub backend: Backend,
    pub owner: String,
    pub created_at: Millis,
    pub upstream_run_id: String,
}

#[derive(Debug, sqlx::FromRow)]
pub struct Bill {
    pub upstream_run_id: String,
    #[sqlx(json(nullable))]
    pub usage: Option<Usage>,
}

impl Bill {
    /// Whether its tokens are Cursor's own figures.
    pub fn is_reported(&self) -> bool {
        self.usage.is_some_and(|usage| !usage.estimated)
    }
}

impl Transaction {
    pub fn add_agent(&mut self, agent: &Agent) -> &mut Self {
        self.sql("INSERT INTO agents (id, backend, owner, created_at, upstream_run_id) VALUES (?, ?, ?, ?, ?);");
        self.bind(&agent.id).bind(agent.backend).bind(&agent.owner).bind(agent.created_at).bind(&agent.upstream_run_id)
    }

    pub fn forget_agent(&mut self, id: &str) -> &mut Self {
        self.sql("DELETE FROM agents WHERE id = ?;").bind(id)
    }

    pub fn add_upstream_run<D>(&mut self, id: &str, agent_id: &str, run: &Run<D>) -> &mut Self {
        self.sql(
            "INSERT INTO upstream_runs (id, agent_id, is_fake, model, created_at, run_seq, client, project)
             SELECT ?, ?, ?, ?, ?, seq, client, project FROM run_origins
             WHERE seq = (SELECT seq FROM runs WHERE id = ?);",
        );
        self.bind(id).bind(agent_id).bind(!run.backend.runs_a_model()).bind(&run.model).bind(clock::now()).bind(&run.id)
    }

    pub fn move_upstream_run(&mut self, id: &str, run_id: &str) -> &mut Self {
        self.sql("UPDATE upstream_runs SET run_seq = (SELECT seq FROM runs WHERE id = ?) WHERE id = ?;")
            .bind(run_id)
            .bind(id)
    }

    /// An estimate never replaces Cursor's own figures, whichever is written first.
    pub fn bill(&mut self, upstream_run_id: &str, usage: &Usage) -> &mut Self {
        self.sql(
            "UPDATE upstream_runs SET input_tokens = ?, cached_tokens = ?, cache_write_tokens = ?, output_tokens = ?,
             reasoning_tokens = ?, cost_cents = ifnull(?, cost_cents), charged_cents = ifnull(?, charged_cents),
             estimated = ? WHERE id = ? AND (estimated IS NOT 0 OR NOT ?);",
        );
        self.bind(usage.input_tokens).bind(usage.cached_tokens).bind(usage.cache_write_tokens);
        self.bind(usage.output_tokens).bind(usage.reasoning_tokens).bind(usage.cost_cents).bind(usage.charged_cents);
        self.bind(usage.estimated).bind(upstream_run_id).bind(usage.estimated)
    }
}

impl Store {
    /// Returns the oldest first.
    pub async fn bills_of_agent(&self, agent_id: &str) -> Result<Vec<Bill>> {
        let sql = "
            SELECT id AS upstream_run_id, iif(estimated IS NULL, NULL, json_object(
                'input_tokens', input_tokens, 'cached_tokens', cached_tokens, 'cache_write_tokens', cache_write_tokens,
                'output_tokens', output_tokens, 'reasoning_tokens', reasoning_tokens, 'cost_cents', cost_cents,
                'charged_cents', charged_cents, 'estimated', json(iif(estimated, 'true', 'false')))) AS usage
            FROM upstream_runs WHERE agent_id = ? ORDER BY id";
        Ok(sqlx::query_as(sql).bind(agent_id).fetch_all(&self.readers).await?)
    }

    /// Removes the bills of deleted runs once their agent is gone. Until then its total has to be set against them.
    pub async fn prune_bills(&self) -> Result<()> {
        let spent = "
            SELECT json_group_array(id) FROM (
                SELECT id FROM upstream_runs bill WHERE run_seq IS NULL AND agent_id NOT IN (SELECT id FROM agents)
                AND NOT EXISTS (SELECT 1 FROM upstream_runs WHERE agent_id = bill.agent_id AND created_at > ?)
                LIMIT 500)";
        loop {
            let query = sqlx::query_scalar(spent).bind(clock::now() - clock::DAY);
            let ids: Json<Vec<String>> = query.fetch_one(&self.readers).await?;
            if ids.is_empty() {
                return Ok(());
            }
            let remove = "DELETE FROM upstream_runs WHERE id IN (SELECT value FROM json_each(?));";
            self.write(|transaction| transaction.sql(remove).bind(ids)).await?;
        }
    }

    pub async fn cloud_agent_owners(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT DISTINCT owner FROM agents WHERE backend = 'cloud'")
            .fetch_all(&self.readers)
            .await?)
    }

    /// Takes over a dead owner's agents. Of several processes that try, one gets each agent.
    pub async fn adopt_cloud_agents(&self, dead_owner: &str, new_owner: &str) -> Result<Vec<Agent>> {
        let query = sqlx::query_as("UPDATE agents SET owner = ? WHERE owner = ? AND backend = 'cloud' RETURNING *");
        Ok(query.bind(new_owner).bind(dead_owner).fetch_all(&mut *self.writer.lock().await).await?)
    }
}
