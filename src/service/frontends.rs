//! The link and the `[http]` listener, through which calls arrive, and their reconfiguration on a reload.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use tagbridge_gateway::identity::Authenticator;
use tagbridge_gateway::link::Edge;
use tagbridge_gateway::serve::{self, Http};
use tagbridge_model::config::{self, Config};

use super::Appliance;

pub(super) struct Frontends {
    appliance: Arc<Appliance>,
    router: Router,
    authenticator: Authenticator,
    http: Option<Http>,
}

/// New settings that have been checked, so that applying them cannot fail.
pub(super) struct Prepared {
    authenticator: Authenticator,
    http: Option<NextHttp>,
}

enum NextHttp {
    Same(serve::HttpSettings),
    New(Http),
}

impl Frontends {
    pub async fn open(appliance: &Arc<Appliance>, authenticator: Authenticator) -> anyhow::Result<Frontends> {
        let router =
            serve::router(appliance.toolbox()?.clone()).merge(super::metrics::routes(appliance.clone()));
        let mut frontends = Frontends {
            appliance: appliance.clone(),
            router,
            authenticator: authenticator.clone(),
            http: None,
        };
        let prepared = frontends.prepare(&appliance.config(), authenticator).await?;
        frontends.apply(prepared).await;
        Ok(frontends)
    }

    pub async fn prepare(&self, config: &Config, authenticator: Authenticator) -> anyhow::Result<Prepared> {
        let http = match (&config.http, &self.http) {
            (None, _) => None,
            (Some(next), Some(http)) if next.listen == http.listen => {
                Some(NextHttp::Same(http.prepare(next)?))
            }
            (Some(next), _) => Some(NextHttp::New(self.listen(next).await?)),
        };
        Ok(Prepared { authenticator, http })
    }

    async fn listen(&self, settings: &config::Http) -> anyhow::Result<Http> {
        let (site, toolbox) = (&self.appliance.config().site, self.appliance.toolbox()?.clone());
        let console = serve::console::routes(site, toolbox, self.authenticator.clone());
        Http::start(console, true, settings, self.authenticator.clone(), self.router.clone()).await
    }

    /// Applies the prepared settings. The link's settings are read from the appliance's configuration, so store the new
    /// one first.
    pub async fn apply(&mut self, next: Prepared) {
        self.authenticator.adopt(&next.authenticator);
        let mut old = self.http.take();
        self.http = match next.http {
            Some(NextHttp::Same(settings)) => old.take().inspect(|http| http.apply(settings)),
            Some(NextHttp::New(http)) => Some(http),
            None => None,
        };
        if let Some(old) = old {
            old.stop().await;
        }
        if let Err(cause) = self.update_link().await {
            tracing::error!(
                "the link keeps its old settings, since a file changed during the reload: {cause:#}"
            );
        }
    }

    async fn update_link(&self) -> anyhow::Result<()> {
        let (config, edge) = (self.appliance.config(), &self.appliance.edge);
        match (&config.link, edge.load_full()) {
            (Some(link), Some(running)) => running.reload(link)?,
            (Some(link), None) => {
                edge.store(Some(Arc::new(Edge::start(&config.site, link, self.router.clone())?)))
            }
            (None, _) => self.close_link().await,
        }
        Ok(())
    }

    async fn close_link(&self) {
        if let Some(edge) = self.appliance.edge.swap(None) {
            edge.stop().await;
        }
    }

    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http.as_ref().map(Http::address)
    }

    pub fn is_alive(&self) -> bool {
        self.http.as_ref().is_none_or(Http::is_alive)
    }

    pub async fn close(&self) {
        if let Ok(toolbox) = self.appliance.toolbox() {
            toolbox.stores().outbox.closing.cancel();
        }
        let http = futures::future::OptionFuture::from(self.http.as_ref().map(Http::stop));
        tokio::join!(self.close_link(), http);
    }
}
