//! Passes one request from the link to the appliance's HTTP service, and publishes the response.

use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode};
use tagbridge_tools::access::Caller;
use tower::ServiceExt;

use crate::link::Key;
use crate::link::mqtt::Publisher;
use crate::link::wire::envelope::{Direction, Epoch, MAX_RESPONSE_BODY_BYTES, MessageId};
use crate::link::wire::message::{self, Sender};
use crate::serve::{BaseUrl, Refused};

/// The broker discards a response that it has not delivered within this time.
const RESPONSE_EXPIRY: Duration = Duration::from_secs(60);

pub(super) struct Call {
    pub id: MessageId,
    pub epoch: Epoch,
    /// The key that decrypted the request. The relay has it too, so the answer is encrypted with it.
    pub key: Key,
    pub topic: String,
    pub publisher: Publisher,
}

impl Call {
    /// Answers the request. If `router` is `None`, the response says that the site is busy.
    pub async fn answer(self, router: Option<Router>, sender: Sender<Caller>, request: Request<Bytes>) {
        let response = match router {
            Some(router) => call_router(router, sender, request).await,
            None => Refused::new(StatusCode::SERVICE_UNAVAILABLE, "the site has too many calls in progress")
                .into_bytes_response(),
        };
        let message = message::write_response(&response);
        if let Ok(chunks) = self.key.encrypt(Direction::Response, self.id, self.epoch, &message) {
            // If the connection has ended, the relay learns that from the MQTT will message.
            let _ = self.publisher.send(&self.topic, chunks, &self.id, None, RESPONSE_EXPIRY).await;
        }
    }
}

async fn call_router(router: Router, sender: Sender<Caller>, request: Request<Bytes>) -> Response<Bytes> {
    let mut request = request.map(Body::from);
    // The relay has checked the real Host.
    request.headers_mut().insert(http::header::HOST, HeaderValue::from_static("localhost"));
    request.extensions_mut().insert(sender.caller);
    request.extensions_mut().insert(BaseUrl(sender.base));
    let Ok(response) = router.oneshot(request).await;
    let (head, body) = response.into_parts();
    match to_bytes(body, MAX_RESPONSE_BODY_BYTES).await {
        Ok(body) => Response::from_parts(head, body),
        Err(_) => {
            let why =
                format!("the answer is over the link's {} MiB. Ask for less", MAX_RESPONSE_BODY_BYTES >> 20);
            Refused::new(StatusCode::BAD_GATEWAY, why).into_bytes_response()
        }
    }
}
