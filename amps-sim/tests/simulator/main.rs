//! The simulator as a library: over real sockets, in pairs, and with faults.

mod config;
mod control;
mod faults;
mod pair;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use amps_sim::Simulator;

const PATIENCE: Duration = Duration::from_secs(60);

/// A client that shares no code with the simulator.
struct Client(TcpStream);

impl Client {
    fn connect(amps: &Simulator) -> Self {
        let stream = TcpStream::connect(amps.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    fn logon(amps: &Simulator, name: &str) -> Self {
        let mut client = Self::connect(amps);
        client.send(&format!(r#"{{"c":"logon","client_name":"{name}","a":"processed"}}"#));
        assert!(client.frame().unwrap().contains("success"));
        client
    }

    fn replay(amps: &Simulator, options: &str) -> Self {
        let mut client = Self::logon(amps, "reader");
        client
            .send(&format!(r#"{{"c":"subscribe","cid":"s","t":"t","bm":"0","opts":"{options}"}}"#));
        client
    }

    fn send(&mut self, frame: &str) {
        self.0
            .write_all(&[&(frame.len() as u32).to_be_bytes(), frame.as_bytes()].concat())
            .unwrap();
    }

    /// `None` once the server has closed the connection.
    fn frame(&mut self) -> Option<String> {
        let mut length = [0; 4];
        match self.0.read_exact(&mut length) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("nothing came"),
            outcome => outcome.ok()?,
        }
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame).unwrap();
        Some(String::from_utf8(frame).unwrap())
    }

    fn body(&mut self) -> String {
        self.frame().unwrap().split_once('}').unwrap().1.to_owned()
    }

    /// Checks that nothing is waiting, by seeing the answer to a flush come first.
    fn assert_idle(&mut self) {
        for _ in 0..2 {
            self.send(r#"{"c":"flush","cid":"idle","a":"processed"}"#);
            let frame = self.frame().unwrap();
            assert!(frame.contains("idle"), "{frame}");
        }
    }
}

fn wait_until(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn long_replay_arrives_whole_and_in_order() {
    let amps = Simulator::start(Default::default()).unwrap();
    let large = "x".repeat(900_000);
    amps.publish("t", &large).unwrap();
    for _ in 0..10_000 {
        amps.publish("another", "").unwrap();
    }
    let mut client = Client::replay(&amps, "");
    for number in 0..20_000 {
        amps.publish("t", number.to_string()).unwrap();
    }
    assert!(client.body() == large);
    (0..20_000).for_each(|number| assert_eq!(client.body(), number.to_string()));
    assert_eq!(amps.stats().delivered, 20_001);
}

#[test]
fn malformed_frame_closes_only_its_own_connection() {
    let amps = Simulator::start(Default::default()).unwrap();
    let (mut good, mut bad) = (Client::logon(&amps, "good"), Client::logon(&amps, "bad"));
    bad.send("8=FIX.4.4");
    assert_eq!(bad.frame(), None);
    good.assert_idle();
}

#[test]
fn dropping_the_last_handle_ends_the_server_even_inside_a_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let amps = Simulator::start(Default::default()).unwrap();
        let mut client = Client::logon(&amps.clone(), "n");
        drop(amps);
        assert_eq!(client.frame(), None);
    });
}

#[test]
fn orders_are_json_and_depend_only_on_the_seed() {
    let run = |seed| amps_sim::Orders::new(seed).take(500).collect::<Vec<_>>();
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
    for (id, order) in (1..).zip(run(1)) {
        let json: serde_json::Value = serde_json::from_str(&order.to_string()).unwrap();
        assert_eq!((json["id"].as_u64(), json["symbol"].as_str()), (Some(id), Some(order.symbol)));
        assert_eq!((json["price"].as_f64().unwrap() * 100.0).round(), f64::from(order.price_cents));
    }
}
