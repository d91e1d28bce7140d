//! Any bytes from the broker, and any bytes from a holder of the key.
#![no_main]

use tagbridge_gateway::link::wire::envelope::{self, Direction, Key};
use tagbridge_gateway::link::wire::message;
use tagbridge_gateway::link::wire::presence::{OnlineStatus, Will};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let keys = [Key::new("plant-a", &[1; 32]), Key::new("plant-a", &[2; 32])];
    assert!(envelope::decrypt(&keys, Direction::Request, bytes).is_err());
    assert!(OnlineStatus::decrypt(&keys, bytes).is_err());
    if let Some(will) = Will::read(bytes) {
        assert_eq!(will.write(), bytes);
    }

    let mut chunk = keys[1].encrypt(Direction::Status, [3; 16], [4; 16], bytes).unwrap().remove(0);
    let status = [&(chunk.len() as u16).to_be_bytes()[..], &chunk].concat();
    assert_eq!(OnlineStatus::decrypt(&keys, &status).is_ok(), bytes.len() >= 8);
    assert_eq!(envelope::decrypt(&keys, Direction::Status, &chunk).unwrap().0.content, bytes);
    if let [at, change @ 1..=255, ..] = *bytes {
        let at = usize::from(at) % chunk.len();
        chunk[at] ^= change;
        assert!(envelope::decrypt(&keys, Direction::Status, &chunk).is_err());
    }

    // As they are, and as a head of the right length, which is hard to hit by chance.
    for whole in [bytes.to_vec(), [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat()] {
        if let Ok(response) = message::read_response(whole.clone()) {
            let again = message::read_response(message::write_response(&response)).unwrap();
            assert_eq!((again.status(), again.headers()), (response.status(), response.headers()));
        }
        if let Ok((sender, request)) = message::read_request::<String>(whole) {
            assert!(!request.headers().contains_key("authorization"));
            let (from, again) = message::read_request(message::write_request(&sender, &request)).unwrap();
            assert_eq!((from, again.headers(), again.body()), (sender, request.headers(), request.body()));
        }
    }
});
