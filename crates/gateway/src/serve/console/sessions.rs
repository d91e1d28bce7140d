//! The sessions of people who are signed in.
//!
//! A session keeps its token, which is checked again on each request, so withdrawing a token ends its sessions.
//! The token is encrypted with the cookie as the key, and only the browser has the cookie. So neither the
//! service's memory nor a cookie alone reveals a token.

use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};
use indexmap::IndexMap;
use parking_lot::Mutex;

const LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MAX_PER_CALLER: usize = 32;
const MAX_SESSIONS: usize = 1024;

pub type Cookie = [u8; 32];

struct Session {
    owner: String,
    began: Instant,
    encrypted_token: Vec<u8>,
}

/// All sessions, oldest first. The key is the hash of the session's cookie.
#[derive(Default)]
pub struct Sessions(Mutex<IndexMap<Vec<u8>, Session>>);

fn hash(cookie: &Cookie) -> Vec<u8> {
    digest(&SHA256, cookie).as_ref().to_vec()
}

impl Sessions {
    /// Opens a session. A caller with too many sessions loses its own oldest one, so that it cannot sign others out.
    pub fn open(&self, owner: String, token: &str) -> Option<Cookie> {
        let cookie: Cookie = rand::random();
        // The key encrypts one message only, so a fixed nonce is safe.
        let encrypted_token =
            ChaCha20Poly1305::new((&cookie).into()).encrypt(&Nonce::default(), token.as_bytes()).ok()?;
        let mut all = self.0.lock();
        all.retain(|_, session| session.began.elapsed() < LIFETIME);
        let own: Vec<_> = (0..all.len()).filter(|at| all[*at].owner == owner).collect();
        if own.len() >= MAX_PER_CALLER || all.len() >= MAX_SESSIONS {
            all.shift_remove_index(own.first().copied().unwrap_or(0));
        }
        all.insert(hash(&cookie), Session { owner, began: Instant::now(), encrypted_token });
        Some(cookie)
    }

    pub fn token(&self, cookie: &Cookie) -> Option<String> {
        let all = self.0.lock();
        let session = all.get(&hash(cookie)).filter(|session| session.began.elapsed() < LIFETIME)?;
        let token =
            ChaCha20Poly1305::new(cookie.into()).decrypt(&Nonce::default(), &session.encrypted_token[..]);
        String::from_utf8(token.ok()?).ok()
    }

    pub fn close(&self, cookie: &Cookie) {
        self.0.lock().shift_remove(&hash(cookie));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signing_in_again_and_again_ends_only_ones_own_sessions() {
        let sessions = Sessions::default();
        let other = sessions.open("other".into(), "theirs").unwrap();
        let own: Vec<_> = (0..=MAX_SESSIONS).map(|_| sessions.open("own".into(), "mine").unwrap()).collect();
        assert_eq!(sessions.token(&other).as_deref(), Some("theirs"));
        assert_eq!(own.iter().filter_map(|cookie| sessions.token(cookie)).count(), MAX_PER_CALLER);
        assert_eq!(sessions.token(&own[MAX_SESSIONS]).as_deref(), Some("mine"));
    }
}
