//! A plain HTTP caller, for `[http]` and the relay.

use std::sync::LazyLock;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName};
use reqwest::{Client, ClientBuilder, Method};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Agent {
    /// What `/mcp` and the other paths follow.
    pub base: String,
    headers: HeaderMap,
    client: Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// Trusts no authority until told to, and keeps no connection to a server that a test may kill.
pub fn client() -> ClientBuilder {
    Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).timeout(Duration::from_secs(90))
}

impl Agent {
    /// With an empty token, it sends no `Authorization` header.
    pub fn new(base: &str, token: &str) -> Agent {
        let agent =
            Agent { base: base.to_owned(), headers: HeaderMap::new(), client: client().build().unwrap() };
        let agent = agent
            .with("content-type", "application/json")
            .with("accept", "application/json, text/event-stream");
        if token.is_empty() { agent } else { agent.with("authorization", &format!("Bearer {token}")) }
    }

    /// The same caller, with a header set.
    pub fn with(&self, name: &str, value: &str) -> Agent {
        let mut agent = self.clone();
        agent.headers.insert(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
        agent
    }

    pub fn through(self, client: ClientBuilder) -> Agent {
        Agent { client: client.build().unwrap(), ..self }
    }

    pub fn try_send(&self, method: Method, path: &str, body: String) -> reqwest::Result<Reply> {
        let request =
            self.client.request(method, format!("{}{path}", self.base)).headers(self.headers.clone());
        RUNTIME.block_on(async {
            let response = request.body(body).send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(Reply { status, headers, body: response.text().await? })
        })
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.try_send(Method::GET, path, String::new()).unwrap()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl ToString) -> Reply {
        self.try_send(Method::POST, path, body.to_string()).unwrap()
    }

    /// One MCP request in revision 2026-07-28. What `params` has in `_meta` is kept.
    #[track_caller]
    pub fn mcp(&self, method: &str, mut params: Value) -> Reply {
        let meta = &mut params["_meta"];
        meta["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
        meta["io.modelcontextprotocol/clientInfo"] = json!({"name": "tests", "version": "1"});
        if meta.get("io.modelcontextprotocol/clientCapabilities").is_none() {
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        let mut agent = self.with("mcp-protocol-version", "2026-07-28").with("mcp-method", method);
        if let Some(name) = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()) {
            agent = agent.with("mcp-name", name);
        }
        agent.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    /// The result of an MCP request that must have one.
    #[track_caller]
    pub fn result(&self, method: &str, params: Value) -> Value {
        let reply = self.mcp(method, params);
        reply.json().get("result").unwrap_or_else(|| panic!("{method}: {reply:?}")).clone()
    }

    /// A tool's whole result, which may have `isError`.
    #[track_caller]
    pub fn try_call(&self, tool: &str, arguments: Value) -> Value {
        self.result("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// A tool's structured result.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let result = self.try_call(tool, arguments);
        assert_ne!(result["isError"], true, "{result}");
        result["structuredContent"].clone()
    }
}
