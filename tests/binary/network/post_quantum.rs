//! The hybrid key exchange, with servers that have it, servers that lack it and firewalls that fail on it.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use rustls::NamedGroup::{X25519, X25519MLKEM768};
use serde_json::json;

use crate::fixture::Fixture;
use crate::host::{Host, Launch, both_ways};

/// Only a hello with an ML-KEM key is larger than this.
const LARGE: usize = 1200;

/// Stands between the bridge and a server, and reads each hello.
struct Middlebox {
    url: String,
    hello_sizes: Arc<Mutex<Vec<usize>>>,
    uses_second_server: Arc<AtomicBool>,
}

impl Middlebox {
    /// With `on_large_hello`, that happens in place of passing such a hello on.
    fn start(servers: [&Fixture; 2], on_large_hello: Option<fn(TcpStream)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let middlebox = Self {
            url: format!("https://{}/mcp", listener.local_addr().unwrap()),
            hello_sizes: Arc::default(),
            uses_second_server: Arc::default(),
        };
        let addresses = servers.map(Fixture::address);
        let sizes = middlebox.hello_sizes.clone();
        let uses_second = middlebox.uses_second_server.clone();
        thread::spawn(move || -> io::Result<()> {
            loop {
                let (mut client, _) = listener.accept()?;
                let mut hello = vec![0; 5];
                client.read_exact(&mut hello)?;
                let length = u16::from_be_bytes([hello[3], hello[4]]);
                (&client).take(length.into()).read_to_end(&mut hello)?;
                sizes.lock().unwrap().push(hello.len());
                if let Some(fail) = on_large_hello.filter(|_| hello.len() > LARGE) {
                    thread::spawn(move || fail(client));
                    continue;
                }
                let chosen = usize::from(uses_second.load(Ordering::SeqCst));
                let mut server = TcpStream::connect(addresses[chosen])?;
                server.write_all(&hello)?;
                pass_on(client.try_clone()?, server.try_clone()?);
                pass_on(server, client);
            }
        });
        middlebox
    }

    fn large_hellos(&self) -> Vec<bool> {
        let sizes = self.hello_sizes.lock().unwrap();
        sizes.iter().map(|size| *size > LARGE).collect()
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream) {
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(std::net::Shutdown::Write)
    });
}

fn post_quantum_server() -> Fixture {
    Fixture::with(|options| options.groups = &[X25519MLKEM768, X25519])
}

#[test]
fn server_that_has_the_hybrid_gets_it_in_the_first_hello() {
    both_ways(|spawn| {
        let server = post_quantum_server();
        let mut host = Host::start(&server, &[spawn, "--spares=0"]);
        (0..3).for_each(|_| host.assert_works());
        assert_eq!(server.key_exchanges(), [X25519MLKEM768; 3]);
        assert_eq!(server.repeated_handshakes(), 0);
    });
}

#[test]
fn declined_share_is_not_made_again_until_a_server_asks_for_it() {
    both_ways(|spawn| {
        let old = Fixture::with(|options| options.groups = &[X25519]);
        let upgraded = post_quantum_server();
        let middlebox = Middlebox::start([&old, &upgraded], None);
        let mut host = Launch::to(&middlebox.url)
            .args(&[spawn, "--spares=0"])
            .start();
        (0..3).for_each(|_| host.assert_works());
        assert_eq!(old.key_exchanges(), [X25519; 3]);
        assert_eq!(old.repeated_handshakes(), 0);

        middlebox.uses_second_server.store(true, Ordering::SeqCst);
        (0..2).for_each(|_| host.assert_works());
        assert_eq!(upgraded.key_exchanges(), [X25519MLKEM768; 2]);
        assert_eq!(upgraded.repeated_handshakes(), 1);
        assert_eq!(middlebox.large_hellos(), [true, false, false, false, true]);
    });
}

#[test]
fn firewall_that_fails_on_the_large_hello_gets_an_error_whose_advice_works() {
    const DECODE_ERROR: [u8; 7] = [21, 3, 3, 0, 2, 2, 50];
    const ACCESS_DENIED: [u8; 7] = [21, 3, 3, 0, 2, 2, 49];
    let failures: [fn(TcpStream); 5] = [
        |mut client| drop(client.write_all(&ACCESS_DENIED)),
        |mut client| drop(client.write_all(b"HTTP/1.1 403 Blocked\r\n\r\n")),
        drop,
        |mut client| drop(client.write_all(&DECODE_ERROR)),
        |mut client| drop(client.read(&mut [0])),
    ];
    for fail in failures {
        let server = post_quantum_server();
        let middlebox = Middlebox::start([&server; 2], Some(fail));
        let launch = || Launch::to(&middlebox.url).args(&["--spares=0", "--retry-window=0"]);
        let mut host = launch().args(&["--connect-timeout=2"]).start();
        host.call("echo", json!({}))
            .assert_failure("tls", "not-sent")
            .assert_says("larger hello")
            .assert_says("--no-post-quantum");
        assert_eq!(server.connections(), 0, "a smaller hello was tried unasked");

        launch().args(&["--no-post-quantum"]).start().assert_works();
        assert_eq!(server.key_exchanges(), [X25519]);
    }
}
