//! A position in the event log, and the encrypted form in which callers hold one.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit, Nonce};

const NONCE: usize = 12;
/// The log's name, the number, and the cipher's tag.
const ENCRYPTED_BYTES: usize = 4 + 8 + 16;

/// A position in one event log. `log` is a random id, which differs once the file has been replaced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cursor {
    pub(super) log: u32,
    pub(super) number: i64,
}

/// This unencrypted form is only for the appliance's own files.
impl std::fmt::Display for Cursor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:08x}-{}", self.log, self.number)
    }
}

impl Cursor {
    const IN_NO_LOG: Cursor = Cursor { log: 0, number: -1 };

    pub fn parse(text: &str) -> Option<Cursor> {
        let (log, number) = text.trim().split_once('-')?;
        Some(Cursor {
            log: u32::from_str_radix(log, 16).ok()?,
            number: number.parse().ok().filter(|number| *number >= 0)?,
        })
    }
}

/// Encrypts the cursors that callers get, each with a fresh nonce. A cursor counts hidden events too, so a caller that
/// could read or compare cursors would learn when a hidden event was raised.
pub struct CursorKey(ChaCha20Poly1305);

impl CursorKey {
    pub(super) fn new(secret: &[u8; 32]) -> CursorKey {
        CursorKey(ChaCha20Poly1305::new(secret.into()))
    }

    pub fn encrypt(&self, cursor: Cursor) -> anyhow::Result<String> {
        let nonce: [u8; NONCE] = rand::random();
        let plain = [&cursor.log.to_le_bytes()[..], &cursor.number.to_le_bytes()].concat();
        let encrypted = self.0.encrypt(&Nonce::from(nonce), &plain[..]);
        let encrypted = encrypted.map_err(|_| anyhow::anyhow!("a cursor could not be encrypted"))?;
        Ok(URL_SAFE_NO_PAD.encode([&nonce[..], &encrypted].concat()))
    }

    /// `None` if the text is not a cursor. One that does not decrypt is taken to be from a log that has been replaced.
    pub fn decrypt(&self, text: &str) -> Option<Cursor> {
        let bytes = URL_SAFE_NO_PAD.decode(text.trim()).ok()?;
        let (nonce, encrypted) =
            bytes.split_first_chunk::<NONCE>().filter(|(_, encrypted)| encrypted.len() == ENCRYPTED_BYTES)?;
        let Ok(plain) = self.0.decrypt(&Nonce::from(*nonce), encrypted) else {
            return Some(Cursor::IN_NO_LOG);
        };
        let (log, number) = plain.split_first_chunk()?;
        Some(Cursor { log: u32::from_le_bytes(*log), number: i64::from_le_bytes(number.try_into().ok()?) })
    }
}

#[cfg(test)]
mod tests {
    use crate::events::EventLog;

    #[test]
    fn an_encrypted_cursor_never_repeats_outlasts_a_restart_and_is_missed_in_another_log() {
        let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let log = EventLog::new(folder.path(), None);
        let place = log.newest().unwrap();
        let [first, second] = [(); 2].map(|()| log.cursor_key().unwrap().encrypt(place).unwrap());
        assert_ne!(first, second);

        let key = EventLog::new(folder.path(), None).cursor_key().unwrap();
        let opened = [&first, &second, &first[..40], &place.to_string()].map(|text| key.decrypt(text));
        assert_eq!(opened, [Some(place), Some(place), None, None]);

        let other = EventLog::new(other.path(), None);
        let (_, missed) = other.resume(other.cursor_key().unwrap().decrypt(&first)).unwrap();
        assert!(missed);
    }
}
