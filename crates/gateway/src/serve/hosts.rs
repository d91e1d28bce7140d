//! The Host and Origin checks, which keep web pages from using a browser to reach a listener.

use http::StatusCode;
use http::header::{HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use tagbridge_core::text::shortened;
use tagbridge_model::config::is_loopback;
use url::Url;

use super::Refused;

/// The settings that decide which Host and Origin headers a listener accepts.
pub(super) struct HostPolicy {
    pub public_url: Option<Url>,
    pub on_loopback: bool,
    pub has_tls: bool,
}

fn requested_url(scheme: &str, request: &Parts) -> Option<Url> {
    let authority = match request.uri.authority() {
        Some(authority) => authority.clone(),
        None => Authority::try_from(request.headers.get(HOST)?.as_bytes()).ok()?,
    };
    Url::parse(&format!("{scheme}://{authority}")).ok().filter(|_| !authority.as_str().contains('@'))
}

impl HostPolicy {
    /// Checks the Host and Origin headers. Returns the listener's URL as this caller knows it, with no slash at the
    /// end.
    pub fn check(&self, request: &Parts) -> Result<String, Refused> {
        let Some(requested) = requested_url(if self.has_tls { "https" } else { "http" }, request) else {
            return Err(Refused::new(StatusCode::BAD_REQUEST, "the request has no valid Host header"));
        };
        let is_served = match &self.public_url {
            // The port is not compared, because proxies change it, and DNS rebinding needs another host name anyway.
            Some(public) if public.host() == requested.host() => true,
            _ if self.on_loopback => is_loopback(&requested),
            // Under TLS the client has checked the name against the certificate.
            public => public.is_none(),
        };
        if !is_served {
            let host = shortened(requested.host_str().unwrap_or_default(), 100);
            let why = format!("the host {host} is not served here. If it should be, set http.public_url");
            return Err(Refused::new(StatusCode::FORBIDDEN, why));
        }
        let base = self.public_url.as_ref().unwrap_or(&requested);
        for origin in request.headers.get_all(ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            let is_own = |url: Url| {
                url.origin() == base.origin() || is_loopback(&requested) && url.origin() == requested.origin()
            };
            if !Url::parse(&origin).is_ok_and(is_own) {
                let why = format!("requests from the origin {} are not accepted", shortened(&origin, 100));
                return Err(Refused::new(StatusCode::FORBIDDEN, why));
            }
        }
        Ok(base.as_str().trim_end_matches('/').to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(hosts: &HostPolicy, host: &str, origin: Option<&str>) -> Option<String> {
        let mut request = http::Request::post("/mcp").header(HOST, host);
        if let Some(origin) = origin {
            request = request.header(ORIGIN, origin);
        }
        hosts.check(&request.body(()).unwrap().into_parts().0).ok()
    }

    #[test]
    fn a_loopback_listener_answers_only_to_loopback_names_and_its_own_pages() {
        let hosts = HostPolicy { public_url: None, on_loopback: true, has_tls: false };
        assert_eq!(check(&hosts, "LocalHost:8080", None).unwrap(), "http://localhost:8080");
        assert!(check(&hosts, "[::1]:8080", Some("http://[::1]:8080")).is_some());
        for host in ["evil.example:8080", "localhost.evil.example", "evil.example@localhost", ""] {
            assert_eq!(check(&hosts, host, None), None, "{host}");
        }
        for origin in ["http://evil.example", "http://localhost:9999", "null"] {
            assert_eq!(check(&hosts, "localhost:8080", Some(origin)), None, "{origin}");
        }
    }

    #[test]
    fn the_public_url_names_the_host_and_the_origin() {
        let public_url = Some(Url::parse("https://relay.example.com/ot/").unwrap());
        let hosts = HostPolicy { public_url, on_loopback: false, has_tls: true };
        let base = check(&hosts, "relay.example.com:8443", Some("https://relay.example.com"));
        assert_eq!(base.unwrap(), "https://relay.example.com/ot");
        assert_eq!(check(&hosts, "relay.example.com", Some("http://relay.example.com")), None);
        assert_eq!(check(&hosts, "other.example.com", None), None);
        assert_eq!(check(&hosts, "localhost", None), None);
    }
}
