//! URIs, and the promise that their passwords never show.

use std::time::Duration;

use amps_proto::{Uri, UriError};

fn uri(text: &str) -> Uri {
    text.parse().unwrap()
}

#[test]
fn every_part_is_read() {
    let uri = uri(
        "tcp://o%40ps:p%3Aw%C3%A9@amps-1.example:9007/amps/nvfix?tcp_nodelay=TRUE&tcp_rcvbuf=65536&tcp_sndbuf=8192&tcp_keepalive=false&tcp_connecttimeout=1500&bind=10.0.0.2&ip_protocol_prefer=ipv6",
    );
    assert_eq!(
        (uri.address().as_str(), uri.message_type.as_deref()),
        ("amps-1.example:9007", Some("nvfix"))
    );
    assert_eq!((uri.user.as_deref(), uri.password.unwrap().expose()), (Some("o@ps"), "p:wé"));
    let socket = uri.socket;
    assert_eq!(
        (socket.nodelay, socket.keepalive, socket.prefer_ipv6),
        (Some(true), Some(false), Some(true))
    );
    assert_eq!((socket.receive_buffer, socket.send_buffer), (Some(65536), Some(8192)));
    assert_eq!(socket.connect_timeout, Some(Duration::from_millis(1500)));
    assert_eq!(socket.bind, Some("10.0.0.2:0".parse().unwrap()));
}

#[test]
fn password_and_message_type_may_be_left_out() {
    for text in
        ["tcp://ops:@[::1]:9007/amps", "tcp://ops@[::1]:9007", " TCP://ops@[::1]:9007/amps/ "]
    {
        let uri = uri(text);
        assert_eq!((uri.host.as_str(), &uri.password, &uri.message_type), ("::1", &None, &None));
        assert_eq!(uri.to_string(), "tcp://ops@[::1]:9007/amps");
    }
}

#[test]
fn list_splits_only_where_a_uri_starts() {
    let list = Uri::parse_list("tcp://u:a,b@one:1/amps/json , tcp://two:2/amps/json,").unwrap();
    assert_eq!(list.iter().map(Uri::address).collect::<Vec<_>>(), ["one:1", "two:2"]);
    assert_eq!(list[0].password.as_ref().unwrap().expose(), "a,b");
    let error = Uri::parse_list("tcp://one:1/amps/json,tcp://two/amps/json").unwrap_err();
    assert_eq!(error, UriError::InList { position: 2, cause: Box::new(UriError::Port) });
}

#[test]
fn the_scheme_says_whether_there_is_tls() {
    let uris = Uri::parse_list("TCPS://u:pw@a:1/amps/json,tcp://b:2/amps").unwrap();
    let read: Vec<_> = uris.iter().map(|uri| (uri.tls, uri.to_string())).collect();
    assert_eq!(
        read,
        [(true, "tcps://u:****@a:1/amps/json".into()), (false, "tcp://b:2/amps".into())]
    );
}

#[test]
fn each_mistake_is_named_with_its_fix() {
    for (text, fix) in [
        ("", "starts with tcp://"),
        ("localhost:9007", "starts with tcp://"),
        ("ws://h:1/amps/json", "starts with tcp://"),
        ("tcp://h/amps/json", "port is missing"),
        ("tcp://h:0/amps/json", "1 to 65535"),
        ("tcp://:1/amps/json", "host is missing"),
        ("tcp://::1:9007/amps/json", "[brackets]"),
        ("tcp://h:1/json", "/amps/"),
        ("tcp://h:1/amps/json,g:2/amps/json", "start each URI with tcp://"),
        ("tcp://h:1/amps/json,u:p@g:2/amps/json", "start each URI with tcp://"),
        ("tcp://u:100%@h:1/amps/json", "%25"),
        ("tcp://h:1/amps/json?compression=zlib", "\"compression\" is not supported"),
        ("tcp://h:1/amps/json?tcp_nodelay=1", "true or false"),
    ] {
        let error = Uri::parse_list(text).unwrap_err().to_string();
        assert!(error.contains(fix), "{text}: {error}");
    }
}

#[test]
fn password_never_shows_even_in_a_broken_uri() {
    for text in [
        "tcp://ops:hunter2@h:1/amps/json",
        "tcp://ops:a@hunter2/?hunter2@h:1/amps/json",
        "tcp://:hunter2@h:1/amps/json,tcp://ops:hunter2@g/amps/json",
        "tcps://ops:hunter2@h:1/amps/json",
        "ops:hunter2@h:1",
        "tcp:/ops:hunter2@h:1",
        "tcp://ops:hunter2%@h:1/amps/json?nope=1",
    ] {
        let parsed = Uri::parse_list(text);
        let displayed = match &parsed {
            Ok(list) => list[0].to_string(),
            Err(error) => error.to_string(),
        };
        let shown = format!("{parsed:?} {displayed} {}", Uri::redact(text));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
    assert_eq!(
        Uri::redact("tcp://u:p@a:1/amps/json, tcp://u@b:2"),
        "tcp://u:****@a:1/amps/json, tcp://u@b:2"
    );
}
