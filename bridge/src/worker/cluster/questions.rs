//! What one worker asks another: how its connectors are, and to do what only an owner can.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep, timeout};

use super::reports::Report;
use super::{Answerer, Cluster, Peer};
use crate::worker::orders::{Order, Positions};
use crate::worker::{Worker, WorkerError};

/// The first byte of a message. JSON follows.
const VERSION: u8 = 1;
/// Enough for an owner to stop its tasks, or for another to take over.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Reports,
    Order(String, Order),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Reports(Vec<(String, Report)>),
    Done(Positions, Option<Box<(String, Report)>>),
    Refused {
        message: String,
        is_bad_request: bool,
    },
    /// Nothing was done.
    NotTheOwner,
}

fn encode(message: &impl Serialize) -> Bytes {
    let mut text = vec![VERSION];
    serde_json::to_writer(&mut text, message).expect("every key is text or a number");
    text.into()
}

fn decode<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    let json = text.strip_prefix(&[VERSION]).and_then(|json| serde_json::from_slice(json).ok());
    json.ok_or_else(|| "the nodes do not understand each other; run one version on all".into())
}

/// It does not keep the worker alive.
pub(super) fn answerer(worker: &Worker) -> Answerer {
    let (roster, is_open) = (Arc::downgrade(&worker.roster), Arc::clone(&worker.is_open));
    // Tasks that an order starts must run where the others do.
    let runtime = Handle::current();
    Box::new(move |question| {
        let (roster, is_open) = (roster.upgrade(), Arc::clone(&is_open));
        let answering = runtime.spawn(async move {
            let roster = roster.ok_or_else(|| WorkerError::ShuttingDown.to_string())?;
            Ok(encode(&Worker { roster, is_open, errands: None }.answer(decode(&question)?).await))
        });
        Box::pin(async { answering.await.map_err(|error| error.to_string())? })
    })
}

impl Worker {
    async fn answer(&self, question: Question) -> Answer {
        let Some(cluster) = self.roster.cluster() else { return Answer::NotTheOwner };
        let report = |name: &String| cluster.report(&self.roster, name);
        match question {
            Question::Reports => {
                Answer::Reports(cluster.duty_names().iter().filter_map(report).collect())
            }
            Question::Order(name, order) => match self.obey(&name, order).await {
                Ok(Some(positions)) => Answer::Done(positions, report(&name).map(Box::new)),
                Ok(None) | Err(WorkerError::ShuttingDown) => Answer::NotTheOwner,
                Err(error) => Answer::Refused {
                    is_bad_request: error.is_bad_request(),
                    message: error.to_string(),
                },
            },
        }
    }
}

impl Cluster {
    pub(super) async fn ask(&self, node: i32, question: &Question) -> Result<Answer, String> {
        decode(&self.peers.ask(node, encode(question)).await?)
    }

    /// Has whichever node owns the connector obey, and waits for there to be one.
    pub(in crate::worker) async fn pass_on(
        &self,
        worker: &Worker,
        name: &str,
        order: &Order,
    ) -> Result<Positions, WorkerError> {
        let passing = async {
            loop {
                let done = match self.living_owners().get(name) {
                    _ if self.owns(name) => worker.obey(name, order.clone()).await?,
                    Some(owner) if owner.node != self.own.node => {
                        self.send(owner, name, order).await?
                    }
                    _ if !self.owners().contains_key(name) && worker.roster.get(name).is_err() => {
                        return Err(WorkerError::NotFound(name.to_owned()));
                    }
                    _ => None,
                };
                match done {
                    Some(positions) => return Ok(positions),
                    None => sleep(RETRY_PAUSE).await,
                }
            }
        };
        timeout(PATIENCE, passing).await.unwrap_or_else(|_| {
            Err(WorkerError::Unavailable(format!(
                "no node has answered for the connector {name:?} in {PATIENCE:?}; see its status"
            )))
        })
    }

    /// `None` if the order should be sent again, to whoever is the owner then.
    async fn send(
        &self,
        owner: &Peer,
        name: &str,
        order: &Order,
    ) -> Result<Option<Positions>, WorkerError> {
        let is_replaced = async {
            while self.living_owners().get(name).is_some_and(|it| it.node == owner.node) {
                sleep(RETRY_PAUSE).await;
            }
        };
        let question = Question::Order(name.to_owned(), order.clone());
        // Obeying an order twice does no harm.
        let answer = tokio::select! {
            biased;
            answer = self.ask(owner.node, &question) => answer,
            () = is_replaced => return Ok(None),
        };
        match answer {
            Ok(Answer::Done(positions, report)) => {
                self.hear(owner, Instant::now(), report.map(|report| *report));
                Ok(Some(positions))
            }
            Ok(Answer::Refused { message, is_bad_request }) => {
                Err(WorkerError::OnOwner { message, is_bad_request })
            }
            Ok(Answer::NotTheOwner | Answer::Reports(_)) => Ok(None),
            Err(cause) => {
                tracing::debug!("connector {name}: cannot reach node {}: {cause}", owner.node);
                Ok(None)
            }
        }
    }
}
