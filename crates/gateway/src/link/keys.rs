//! Reading a site's keys from their files.

use tagbridge_model::config::{LinkKeys, SecretFile};
use tagbridge_model::toml_file::{Place, Problems};

use super::Key;

/// Returns the site's key, followed by the previous key during a key rotation.
pub fn read(site: &str, files: &LinkKeys) -> Result<Vec<Key>, Problems> {
    let read_one = |file: &SecretFile| {
        let place = Place::whole(file.path());
        let text = file.read().map_err(|error| Problems::one(&place, error, "let this user read it"))?;
        Key::parse(site, &text).map_err(|why| {
            let remedy = "copy the other end's file, or make a key for both with: openssl rand -base64 32";
            Problems::one(&place, format_args!("this is not a link key: {why}"), remedy)
        })
    };
    std::iter::once(&files.key_file).chain(&files.previous_key_file).map(read_one).collect()
}
