//! What the worker's unit tests share: a plain HTTP server's socket, and both ends of a channel.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use super::config::{Prepared, ReadTimeouts, SandboxChoice, WorkerConfig};
use crate::channel::{ChildEnd, ParentEnd, Report};
use crate::net::{Connection, Network, WaitLimits};

/// The budget for a response.
pub const BUDGET: usize = 100;

pub struct Rig {
    pub prepared: Prepared,
    pub channel: ChildEnd,
    listener: TcpListener,
    supervisor: ParentEnd,
}

impl Rig {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let network = Network {
            proxies: Default::default(),
            trust: Default::default(),
            ipv4: false,
            resolve: Vec::new(),
            connect_timeout: Duration::from_secs(10),
        };
        let config = WorkerConfig {
            destination: network.destination(&url.parse().unwrap()).unwrap(),
            hints: Default::default(),
            trust: Default::default(),
            sandbox: SandboxChoice::Off,
            response_bytes: BUDGET,
            read_timeouts: ReadTimeouts::default(),
            tracing: false,
        };
        let (supervisor, child) = ParentEnd::pair(BUDGET).unwrap();
        Self {
            prepared: Prepared::new(config).unwrap(),
            channel: ChildEnd::new(child),
            listener,
            supervisor,
        }
    }

    /// Returns the worker's end of a new connection, and the server's.
    pub fn connect(&self) -> (Connection, TcpStream) {
        let destination = &self.prepared.config.destination;
        let addresses = destination.lookup().unwrap();
        let socket = destination.connect(&addresses, WaitLimits::default());
        let connection = destination.establish(socket.unwrap(), &self.prepared.tls, &mut drop);
        let (server, _) = self.listener.accept().unwrap();
        (connection.unwrap(), server)
    }

    /// All that the worker has sent to the supervisor.
    pub fn reports(mut self) -> Vec<Report> {
        self.channel.flush().unwrap();
        drop(self.channel);
        let (mut scratch, mut frames) = ([0; 4096], Vec::new());
        while self.supervisor.receive(&mut scratch, &mut frames).unwrap() {}
        frames.into_iter().map(|frame| frame.head).collect()
    }
}
