//! The A2A agent card. It lists one skill, and reveals nothing about the plant.

use serde_json::{Value, json};

pub(super) const HOW_TO_ASK: &str = "Send a data part with `asset_id`, `start` and `end`, each optional: by default \
    the report covers all your assets for the last 24 hours. A time is RFC 3339, `now`, or a time ago such as `-8h`, \
    and a window is at most 7 days. Text that names one asset id asks for its last 24 hours.";

pub(super) fn card(base: &str, site: &str) -> Value {
    json!({
        "name": format!("tagbridge at {site}"),
        "description": "Reports on the condition of the equipment that this site shares with you. It changes nothing.",
        "version": tagbridge_core::VERSION,
        "supportedInterfaces": [a2a::AgentInterface::new(format!("{base}/a2a"), a2a::TRANSPORT_PROTOCOL_JSONRPC)],
        "capabilities": { "streaming": false, "pushNotifications": false, "extendedAgentCard": false },
        "securitySchemes": { "partner": { "httpAuthSecurityScheme": { "scheme": "Bearer" } } },
        "securityRequirements": [{ "schemes": { "partner": {} } }],
        "defaultInputModes": ["application/json", "text/plain"],
        "defaultOutputModes": ["application/json"],
        "skills": [{
            "id": "condition-report",
            "name": "Condition report",
            "description": format!("Statistics, stops, limit excursions, changes and data gaps. {HOW_TO_ASK}"),
            "tags": ["condition monitoring", "maintenance"],
            "examples": [r#"{"asset_id": "ID", "start": "-7d", "end": "now"}"#],
        }],
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_card_is_one_that_the_protocols_own_types_read() {
        let card: a2a::AgentCard = serde_json::from_value(super::card("https://relay/sites/a", "a")).unwrap();
        assert_eq!(card.supported_interfaces[0].url, "https://relay/sites/a/a2a");
        assert!(card.security_schemes.unwrap().contains_key("partner"));
    }
}
