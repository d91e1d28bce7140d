//! What a round of backfill needs to know of the state, copied so that it can run in a task of its own.

use std::sync::Arc;

use opcua::types::NodeId;
use tagbridge_core::series::{TagIx, Time};
use tagbridge_model::Model;
use tagbridge_opcua::structure::Layout;

use super::{ServerFacts, SubscriptionState};
use crate::timing::Skew;

pub struct BackfillPlan {
    /// The tags whose history the server keeps, in the model's order.
    pub tags: Vec<BackfillTag>,
    pub watermark: Time,
    pub skew: Skew,
    pub server: ServerFacts,
    pub receives_alarm_states: bool,
}

pub struct BackfillTag {
    pub tag: TagIx,
    pub node: NodeId,
    pub layout: Option<Arc<Layout>>,
    /// When the tag's variable got this node id. The node's earlier history may be that of another variable.
    pub valid_from: Time,
}

impl SubscriptionState {
    pub fn backfill_plan(&self, model: &Model) -> BackfillPlan {
        let mut tags = Vec::new();
        for (_, item) in
            self.items().filter(|(_, item)| item.historized && item.is_collected() && !item.is_held)
        {
            let bindings = item.bindings.iter().filter(|binding| !binding.has_unit_conflict);
            tags.extend(bindings.filter_map(|binding| {
                let tag = model.lookup(&binding.asset_id, &binding.spec.name)?;
                Some(BackfillTag {
                    tag: tag.ix,
                    node: self.node_id(item)?,
                    layout: item.layout.clone(),
                    valid_from: self.history_valid_from(item),
                })
            }));
        }
        tags.sort_by_key(|it| it.tag);
        let receives_alarm_states = self.receives_alarm_states();
        BackfillPlan {
            tags,
            watermark: self.watermark,
            skew: self.skew,
            server: self.server,
            receives_alarm_states,
        }
    }
}
