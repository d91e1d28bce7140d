//! The simulator's OPC UA server. It offers every security mode and accepts every login, because nothing on it is real
//! or writable.

use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use opcua::crypto::{SecurityPolicy, Thumbprint};
use opcua::types::{
    DataTypeId, DataValue, Error, MessageSecurityMode as Mode, NodeId, ObjectId, UserTokenPolicy, Variant,
};
use opcua_nodes::VariableBuilder;
use opcua_server::authenticator::{AuthManager, DefaultAuthenticator, Password, UserToken};
use opcua_server::node_manager::memory::{SimpleNodeManager, simple_node_manager_imports};
use opcua_server::{ANONYMOUS_USER_TOKEN_ID, ServerBuilder, ServerEndpoint, ServerHandle, ServerUserToken};
use tagbridge_core::series::Time;
use tagbridge_model::{Model, Node, Tag};
use tagbridge_opcua::security::self_signed;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::address_space::{self, Variables};
use super::layout::Layout;
use super::namespaces::{APPLICATION_URI, Namespaces};
use super::{Plant, standard_nodes};

const CERTIFICATE: &str = "certificate.der";
const KEY: &str = "key.pem";

pub struct Setup<'a> {
    pub listen: SocketAddr,
    /// The paths of its URLs, besides `/`.
    pub paths: Vec<String>,
    pub tags: Vec<&'a Tag>,
    /// Nodes that must keep changing, although no tag names them.
    pub heartbeats: Vec<&'a Node>,
    pub every: Duration,
    /// Where its certificate is kept. One is made if there is none.
    pub pki: &'a Path,
}

/// A running simulator. It stops when it is dropped.
pub struct Simulator {
    pub address: SocketAddr,
    /// The server's certificate, in DER.
    pub certificate: Vec<u8>,
    /// Tags, as `asset/tag`, that disagree with another about the shape of their node.
    pub left_out: Vec<String>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

impl Simulator {
    /// Returns the SHA-256 fingerprint of the certificate, which `cert trust` asks for.
    pub fn fingerprint(&self) -> String {
        hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, &self.certificate))
    }

    pub async fn start(
        model: &Arc<Model>,
        plant: Arc<dyn Plant>,
        setup: Setup<'_>,
    ) -> anyhow::Result<Simulator> {
        let listener = TcpListener::bind(setup.listen)
            .await
            .with_context(|| format!("cannot listen on {}", setup.listen))?;
        let address = listener.local_addr()?;
        make_certificate(setup.pki)
            .with_context(|| format!("cannot keep a certificate in {}", setup.pki.display()))?;
        let layout = Layout::of(setup.tags.iter().copied());
        let namespaces = Namespaces::of(
            layout.nodes.keys().filter_map(|address| address.node()).chain(setup.heartbeats.iter().copied()),
        )?;
        let (server, handle) = builder(&setup, address)
            .with_node_manager(simple_node_manager_imports(vec![Box::new(namespaces.clone())], "plant"))
            .build()
            .map_err(|cause| anyhow!("cannot set up the simulator: {cause}"))?;
        let certificate = handle.info().server_certificate.as_ref().and_then(|own| own.to_der().ok());
        let certificate = certificate.with_context(|| {
            format!("the certificate in {} is damaged; remove that folder", setup.pki.display())
        })?;

        let nodes = handle
            .node_managers()
            .get_of_type::<SimpleNodeManager>()
            .context("the simulator has no nodes")?;
        standard_nodes::fill(&nodes, &handle, &namespaces);
        let (variables, heartbeats) = {
            let space = &mut *nodes.address_space().write();
            let variables =
                address_space::fill(space, model, &layout, &namespaces, |tag| plant.value(tag, now()))?;
            let unnamed = setup.heartbeats.iter().filter_map(|node| namespaces.id(node)).filter(|id| {
                let heartbeat =
                    VariableBuilder::new(id, "Heartbeat", "Heartbeat").data_type(DataTypeId::Int64);
                !space.node_exists(id) && heartbeat.organized_by(ObjectId::ObjectsFolder).insert(space)
            });
            (variables, unnamed.collect())
        };
        let mut updater =
            Updater { model: model.clone(), plant, handle, nodes, variables, heartbeats, latest: Vec::new() };
        updater.update();
        let mut ticks = tokio::time::interval(setup.every);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let updating = tokio::spawn(async move {
            loop {
                ticks.tick().await;
                updater.update();
            }
        });
        let serving = tokio::spawn(async move {
            if let Err(cause) = server.run_with(listener).await {
                tracing::error!("the simulator stopped: {cause}");
            }
        });
        let left_out = layout.left_out.iter().map(|tag| format!("{}/{}", tag.asset_id, tag.name)).collect();
        Ok(Simulator {
            address,
            certificate,
            left_out,
            _tasks: [updating, serving].map(AbortOnDropHandle::new),
        })
    }
}

fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// Makes the server's certificate, unless there is one already.
fn make_certificate(pki: &Path) -> anyhow::Result<()> {
    if !pki.join(CERTIFICATE).exists() {
        let hosts = ["localhost", "127.0.0.1", "::1"];
        let (certificate, key) = self_signed("tagbridge simulator", APPLICATION_URI, &hosts, now())?;
        std::fs::create_dir_all(pki)?;
        let mut private =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(pki.join(KEY))?;
        private.write_all(key.serialize_pem().as_bytes())?;
        std::fs::write(pki.join(CERTIFICATE), certificate.der())?;
    }
    Ok(())
}

fn builder(setup: &Setup<'_>, address: SocketAddr) -> ServerBuilder {
    let users = [
        ("password", ServerUserToken::user_pass("anyone", "any")),
        ("certificate", ServerUserToken::x509("anyone", setup.pki)),
    ];
    let logins = [ANONYMOUS_USER_TOKEN_ID, users[0].0, users[1].0];
    let host = if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() };
    let mut builder = ServerBuilder::new()
        .application_name("tagbridge simulator")
        .application_uri(APPLICATION_URI)
        .product_uri(APPLICATION_URI)
        .host(host)
        .port(address.port())
        .discovery_urls(vec![format!("opc.tcp://{address}/")])
        .pki_dir(setup.pki)
        .certificate_path(CERTIFICATE)
        .private_key_path(KEY)
        .trust_client_certs(true)
        .max_array_length(1 << 20)
        .max_message_size(64 << 20)
        .max_chunk_count(4096);
    for (name, user) in &users {
        builder = builder.add_user_token(*name, user.clone());
    }
    let policies = [
        SecurityPolicy::Basic256Sha256,
        SecurityPolicy::Aes128Sha256RsaOaep,
        SecurityPolicy::Aes256Sha256RsaPss,
    ];
    let secured =
        policies.into_iter().flat_map(|policy| [(policy, Mode::Sign), (policy, Mode::SignAndEncrypt)]);
    for (policy, mode) in secured.chain([(SecurityPolicy::None, Mode::None)]) {
        for path in setup.paths.iter().map(String::as_str).chain(["/"]) {
            let mut endpoint = ServerEndpoint::from((path, policy, mode, &logins[..]));
            endpoint.password_security_policy =
                (mode == Mode::None).then(|| SecurityPolicy::Basic256Sha256.to_string());
            builder = builder.add_endpoint(format!("{policy} {mode} {path}"), endpoint);
        }
    }
    let limits = &mut builder.limits_mut().subscriptions;
    limits.max_subscriptions_per_session = 1000;
    limits.max_pending_publish_requests = 1000;
    limits.max_monitored_items_per_sub = 100_000;
    limits.max_monitored_item_queue_size = 1000;
    let offered = DefaultAuthenticator::new(users.map(|(name, user)| (name.to_owned(), user)).into());
    builder.with_authenticator(Arc::new(AcceptAnyLogin(offered)))
}

/// Accepts every login, so that a site's real configuration works against the simulator.
struct AcceptAnyLogin(DefaultAuthenticator);

#[async_trait::async_trait]
impl AuthManager for AcceptAnyLogin {
    async fn authenticate_anonymous_token(&self, _: &ServerEndpoint) -> Result<(), Error> {
        Ok(())
    }

    async fn authenticate_username_identity_token(
        &self,
        _: &ServerEndpoint,
        name: &str,
        _: &Password,
    ) -> Result<UserToken, Error> {
        Ok(UserToken(name.to_owned()))
    }

    async fn authenticate_x509_identity_token(
        &self,
        _: &ServerEndpoint,
        thumbprint: &Thumbprint,
    ) -> Result<UserToken, Error> {
        Ok(UserToken(thumbprint.as_hex_string()))
    }

    fn user_token_policies(&self, endpoint: &ServerEndpoint) -> Vec<UserTokenPolicy> {
        self.0.user_token_policies(endpoint)
    }
}

struct Updater {
    model: Arc<Model>,
    plant: Arc<dyn Plant>,
    handle: ServerHandle,
    nodes: Arc<SimpleNodeManager>,
    variables: Variables,
    heartbeats: Vec<NodeId>,
    latest: Vec<Variant>,
}

impl Updater {
    /// Publishes the values that have changed. As in a real controller, a value keeps its timestamp until it changes.
    fn update(&mut self) {
        let (time, Variables { value_builders, types }) = (now(), &self.variables);
        self.latest.resize(value_builders.len(), Variant::Empty);
        let mut changed: Vec<_> =
            self.heartbeats.iter().map(|id| (id, Variant::from(time.millis()))).collect();
        for ((id, value_builder), latest) in value_builders.iter().zip(&mut self.latest) {
            let value = value_builder.make(types, &|tag| self.plant.value(self.model.tag(tag), time));
            if value != *latest {
                latest.clone_from(&value);
                changed.push((id, value));
            }
        }
        let values = changed.into_iter().map(|(id, value)| (id, None, DataValue::new_now(value)));
        if let Err(status) = self.nodes.set_values(self.handle.subscriptions(), values) {
            tracing::error!("the simulator cannot set its values: {status}");
        }
    }
}
