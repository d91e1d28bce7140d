//! A firewall that forgets its connections: they stay open at both ends, and carry nothing.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::spawn;

use parking_lot::Mutex;

use super::{assert_answers, link_status, linked_by};
use crate::support::broker::Gateway;
use crate::support::{free_port, wait_until};

#[derive(Default)]
struct Firewall {
    /// Held, so that neither end ever sees the other close.
    sockets: Mutex<Vec<TcpStream>>,
    forgotten: AtomicUsize,
}

impl Firewall {
    fn between(port: u16, broker_port: u16) -> Arc<Firewall> {
        let (listener, firewall) =
            (TcpListener::bind(("127.0.0.1", port)).unwrap(), Arc::<Firewall>::default());
        let state = firewall.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(broker) = TcpStream::connect(("127.0.0.1", broker_port)) else { continue };
                state.carry(&client, &broker);
                state.carry(&broker, &client);
            }
        });
        firewall
    }

    fn carry(self: &Arc<Self>, from: &TcpStream, to: &TcpStream) {
        let [mut from, mut to, held] = [from, to, from].map(|socket| socket.try_clone().unwrap());
        self.sockets.lock().push(held);
        let (state, born) = (self.clone(), self.forgotten.load(Ordering::SeqCst));
        spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && state.forgotten.load(Ordering::SeqCst) == born
                && to.write_all(&buffer[..length]).is_ok()
            {}
        });
    }
}

#[test]
fn both_ends_notice_a_dead_connection_and_dial_again() {
    let (mut gateway, port) = (Gateway::start(), free_port());
    let firewall = Firewall::between(port, gateway.broker_port);
    gateway.files.replace("relay.toml", &gateway.broker_port.to_string(), &port.to_string());
    gateway.restart_relay();
    let (site, edge) = linked_by(&gateway, &gateway.link_by(&format!("mqtts://127.0.0.1:{port}")));
    assert_answers(&gateway.agent());

    firewall.forgotten.fetch_add(1, Ordering::SeqCst);
    for end in [&edge, &gateway.relay] {
        wait_until("it to dial again", || end.log().matches("connected to the broker").count() == 2);
        assert!(end.log().contains("the connection went silent"), "{}", end.log());
    }
    gateway.wait_for_site();
    assert_answers(&gateway.agent());
    assert_eq!(link_status(&site)["connections"], 2);
}
