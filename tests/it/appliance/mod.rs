//! Units, man pages and metrics.

mod metrics;
mod packaging;

const MODEL: &str = r#"
timezone = "UTC"
[assets.P-2301]
server = "line2"
tags.flow.node = "ns=2;s=Flow"
"#;
