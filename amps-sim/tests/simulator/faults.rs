//! Faults on request, as a client's socket sees them.

use std::io::Read;
use std::net::TcpStream;
use std::time::Duration;

use amps_sim::{Command, Config, Field, QueueConfig, Simulator, TopicConfig, Verdict};

use crate::{Client, wait_until};

fn with_messages(count: u32) -> Simulator {
    let amps = Simulator::start(Config::default()).unwrap();
    for number in 1..=count {
        amps.publish("t", number.to_string()).unwrap();
    }
    amps
}

#[test]
fn stopped_server_refuses_connections_and_restarts_with_its_journal() {
    let amps = with_messages(1);
    let mut client = Client::logon(&amps, "n");
    amps.stop();
    assert_eq!(client.frame(), None);
    assert!(TcpStream::connect(amps.address()).is_err());
    amps.publish("t", "2").unwrap();
    amps.restart().unwrap();
    let mut client = Client::replay(&amps, "");
    assert_eq!([client.body(), client.body()], ["1", "2"]);
}

#[test]
fn busy_port_is_an_error_that_names_it() {
    let amps = with_messages(0);
    let error = Simulator::start_at(Config::default(), amps.address()).unwrap_err().to_string();
    assert!(error.contains(&amps.address().to_string()) && error.contains("port 0"), "{error}");
}

#[test]
fn connection_drops_once_after_exactly_that_many_messages() {
    let amps = with_messages(5);
    amps.drop_after(2);
    let mut client = Client::replay(&amps, "");
    assert_eq!([client.body(), client.body()], ["1", "2"]);
    assert_eq!(client.frame(), None);
    let mut client = Client::replay(&amps, "");
    assert_eq!([(); 5].map(|()| client.body()), ["1", "2", "3", "4", "5"]);
}

#[test]
fn mid_frame_drop_leaves_part_of_a_frame() {
    let amps = with_messages(5);
    amps.drop_mid_frame_after(1);
    let mut client = Client::replay(&amps, "");
    let whole = client.frame().unwrap().len();
    let mut rest = Vec::new();
    client.0.read_to_end(&mut rest).unwrap();
    assert_eq!((usize::from(rest[3]), rest.len()), (whole, (4 + whole) / 2));
}

#[test]
fn byte_at_a_time_changes_no_byte() {
    let amps = with_messages(1);
    let usual = Client::replay(&amps, "").frame();
    amps.set_faults(|faults| faults.byte_at_a_time = true);
    assert_eq!(Client::replay(&amps, "").frame(), usual);
}

#[test]
fn silent_server_neither_reads_nor_writes_until_it_recovers() {
    let amps = with_messages(0);
    let mut client = Client::replay(&amps, "");
    client.assert_idle();
    amps.set_faults(|faults| faults.silent = true);
    amps.publish("t", "held").unwrap();
    client.send(r#"{"c":"heartbeat","opts":"beat"}"#);
    client.0.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert!(client.0.peek(&mut [0]).is_err());
    assert_eq!(amps.stats().beats, 0);
    client.0.set_read_timeout(Some(crate::PATIENCE)).unwrap();
    amps.set_faults(|faults| faults.silent = false);
    assert_eq!(client.body(), "held");
    wait_until(|| amps.stats().beats == 1);
}

#[test]
fn refusing_connections_spares_the_open_ones() {
    let amps = with_messages(0);
    let mut open = Client::logon(&amps, "n");
    amps.set_faults(|faults| faults.refuse_connections = true);
    assert_eq!(Client::connect(&amps).frame(), None);
    open.assert_idle();
    amps.drop_connections();
    assert_eq!((open.frame(), amps.clients()), (None, vec![]));
}

#[test]
fn logon_can_be_made_to_take_several_steps() {
    let amps = with_messages(0);
    amps.set_faults(|faults| faults.logon_retries = 1);
    let mut client = Client::connect(&amps);
    for status in ["retry", "success"] {
        client.send(r#"{"c":"logon","client_name":"n","a":"processed"}"#);
        assert!(client.frame().unwrap().contains(status));
    }
}

#[test]
fn hook_judges_each_command_and_the_log_keeps_them_all() {
    let amps = with_messages(0);
    amps.on_command(|command| match &*command.topic() {
        b"secret" => Verdict::Refuse("not entitled".to_owned()),
        b"lost" => Verdict::Ignore,
        b"fatal" => Verdict::Disconnect,
        _ => Verdict::Handle,
    });
    let mut client = Client::logon(&amps, "n");
    for topic in ["lost", "secret"] {
        client.send(&format!(r#"{{"c":"p","t":"{topic}","a":"processed"}}"#));
    }
    assert!(client.frame().unwrap().contains("not entitled"));
    amps.send_frame("{}anything");
    assert_eq!(client.frame().unwrap(), "{}anything");
    client.send(r#"{"c":"p","t":"fatal"}"#);
    assert_eq!((client.frame(), amps.journal()), (None, vec![]));
    let commands = amps.commands();
    let publishes =
        commands.iter().filter(|sent| sent.command == Command::Publish && sent.client == "n");
    assert_eq!(
        publishes.map(|sent| sent.get(Field::Topic).unwrap()).collect::<Vec<_>>(),
        ["lost", "secret", "fatal"]
    );
}

#[test]
fn moving_the_clock_ends_a_lease_but_drops_no_client() {
    let queue = QueueConfig::at_least_once(1).lease(Duration::from_secs(3600));
    let amps = Simulator::start(Config::default().topic(TopicConfig::queue("q", queue))).unwrap();
    amps.publish("q", "job").unwrap();
    let mut client = Client::logon(&amps, "n");
    client.send(r#"{"c":"heartbeat","opts":"start,600"}"#);
    client.send(r#"{"c":"subscribe","cid":"s","t":"q"}"#);
    for _ in 0..3 {
        assert_eq!(client.body(), "job");
        amps.advance(Duration::from_secs(3600));
    }
}
