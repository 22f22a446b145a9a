//! Requests as lines of JSON.

use amps_sim::{Config, QueueConfig, Simulator, TopicConfig, control};
use serde_json::{Value, json};

fn ask(amps: &Simulator, replica: Option<&Simulator>, request: Value) -> Value {
    serde_json::from_str(&control(&request.to_string(), amps, replica)).unwrap()
}

#[test]
fn requests_reach_the_instance_that_they_name() {
    let config = Config::default().topic(TopicConfig::queue("q", QueueConfig::default()));
    let [first, second] = Simulator::start_pair(config).unwrap();
    let ask = |request| ask(&first, Some(&second), request)["ok"].take();
    let bookmark = ask(json!({"do": "publish", "topic": "q", "body": "job", "publisher": "p"}));
    assert_eq!(ask(json!({"do": "journal", "replica": true}))[0]["bookmark"], bookmark);
    assert_eq!(ask(json!({"do": "status"}))["queues"]["q"]["depth"], 1);

    ask(json!({"do": "faults", "set": {"long_names": true}, "replica": true}));
    ask(json!({"do": "faults", "set": {"silent": true}, "replica": true}));
    assert!(second.faults().long_names && second.faults().silent && !first.faults().silent);

    ask(json!({"do": "trim_journal", "keep": 0}));
    assert_eq!((first.journal().len(), second.journal().len()), (0, 1));
}

#[test]
fn wrong_request_gets_an_error_that_names_the_cause() {
    let amps = Simulator::start(Config::default()).unwrap();
    for (request, cause) in [
        (json!({"do": "explode"}), "expected one of `status`"),
        (json!({"do": "stop", "replca": true}), "unknown field `replca`"),
        (json!({"do": "stop", "replica": true}), "--replica"),
        (json!({"do": "faults", "set": {"slient": true}}), "`silent`"),
        (json!({"do": "delete", "topic": "t", "filter": "1=1"}), "invalid topic"),
    ] {
        let answer = ask(&amps, None, request);
        assert!(answer["error"].as_str().unwrap().contains(cause), "{answer}");
    }
}
