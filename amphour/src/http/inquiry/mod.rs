//! How one node's HTTP port speaks for the whole cluster: it puts the same questions to itself and
//! to the other nodes. A lone node asks only itself, and nothing is encoded.
//!
//! Between nodes, questions and answers are JSON. Different releases meet in a rolling upgrade, so
//! a question that changes its shape takes a new name.

mod groups;
mod logs;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use broker::Broker;
use broker::cluster::Cluster;
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

pub(super) use self::groups::{Group, Groups, Offset};
pub(super) use self::logs::{Census, Logs};
use super::Api;
use super::ui::{Disk, Flow, Read, Times, Vitals};

/// Something that each node can say of itself.
pub(super) trait Question: Clone + Serialize + DeserializeOwned + Send + 'static {
    const NAME: &str;
    /// How long another node gets to answer.
    const PATIENCE: Duration = Duration::from_secs(2);
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    fn answer(self, broker: &Arc<Broker>, disk: &Disk)
    -> impl Future<Output = Self::Answer> + Send;
}

/// Has a node answer the others, whether or not it has an HTTP port of its own.
pub(crate) fn answer_peers(broker: &Broker) {
    let Some(cluster) = broker.cluster() else { return };
    let disk = Disk::default();
    take::<Flow>(cluster, &disk);
    take::<Groups>(cluster, &disk);
    take::<Logs>(cluster, &disk);
    take::<Read>(cluster, &disk);
    take::<Times>(cluster, &disk);
    take::<Vitals>(cluster, &disk);
}

fn take<Q: Question>(cluster: &Cluster, disk: &Disk) {
    let (disk, runtime) = (disk.clone(), tokio::runtime::Handle::current());
    cluster.answer_with(Q::NAME, move |broker, text| {
        let disk = disk.clone();
        let answering = runtime.spawn(async move {
            serde_json::to_vec(&serde_json::from_slice::<Q>(&text)?.answer(&broker, &disk).await)
        });
        async {
            let answer = answering.await.map_err(|error| error.to_string())?;
            answer.map(Bytes::from).map_err(|error| format!("it cannot read the question: {error}"))
        }
    });
}

/// The asking that is done for one HTTP request. It waits in vain for a node only once.
pub(super) struct Inquiry {
    api: Arc<Api>,
    /// The nodes that have not answered, and why.
    unheard: Mutex<BTreeMap<i32, String>>,
}

/// A reply that says, in a cluster, whose word it rests on.
#[derive(Serialize)]
pub(super) struct Sourced<T> {
    #[serde(flatten)]
    body: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    sources: Option<Value>,
}

impl FromRequestParts<Arc<Api>> for Inquiry {
    type Rejection = Infallible;

    async fn from_request_parts(_: &mut Parts, api: &Arc<Api>) -> Result<Self, Infallible> {
        Ok(Self { api: Arc::clone(api), unheard: Mutex::default() })
    }
}

impl Inquiry {
    pub(super) fn broker(&self) -> &Arc<Broker> {
        &self.api.broker
    }

    pub(super) fn own_id(&self) -> i32 {
        self.broker().node_id_to_browse()
    }

    /// This node, with a lease or without, and then the others that hold one.
    pub(super) fn nodes(&self) -> Vec<i32> {
        let (own, leased) = (self.own_id(), self.broker().cluster().map(|it| it.nodes()));
        let others = leased.iter().flatten().map(|node| node.id).filter(|&id| id != own);
        [own].into_iter().chain(others).collect()
    }

    /// The answers of all the nodes that give one in time.
    pub(super) async fn ask_all<Q: Question>(&self, question: Q) -> BTreeMap<i32, Q::Answer> {
        self.ask_each(self.nodes().into_iter().map(|id| (id, question.clone())).collect()).await
    }

    pub(super) async fn ask<Q: Question>(&self, id: i32, question: Q) -> Option<Q::Answer> {
        self.ask_each(BTreeMap::from([(id, question)])).await.remove(&id)
    }

    /// Asks several nodes at once, each its own question.
    pub(super) async fn ask_each<Q: Question>(
        &self,
        mut questions: BTreeMap<i32, Q>,
    ) -> BTreeMap<i32, Q::Answer> {
        let (own, mut asking) = (questions.remove_entry(&self.own_id()), JoinSet::new());
        questions.retain(|id, _| !self.unheard.lock().contains_key(id));
        if let Some(cluster) = self.broker().cluster() {
            for (id, question) in questions {
                let asked = ask_peer(Arc::clone(cluster), id, question);
                asking.spawn(async move { (id, asked.await) });
            }
        }
        let mut answers = BTreeMap::new();
        if let Some((id, question)) = own {
            answers.insert(id, question.answer(self.broker(), &self.api.disk).await);
        }
        for (id, outcome) in asking.join_all().await {
            match outcome {
                Ok(answer) => drop(answers.insert(id, answer)),
                Err(why) => drop(self.unheard.lock().insert(id, why)),
            }
        }
        answers
    }

    /// Why a node has not answered, if it was asked and has not.
    pub(super) fn silence_of(&self, id: i32) -> Option<String> {
        self.unheard.lock().get(&id).cloned()
    }

    pub(super) fn reply<T: Serialize>(&self, body: T) -> Json<Sourced<T>> {
        let sources = self.broker().cluster().map(|cluster| {
            let (mut heard, unheard) = (self.nodes(), self.unheard.lock());
            heard.retain(|id| !unheard.contains_key(id));
            let (node, in_touch) = (self.own_id(), cluster.is_in_touch());
            json!({ "node": node, "in_touch": in_touch, "heard": heard, "unheard": *unheard })
        });
        Json(Sourced { body, sources })
    }
}

async fn ask_peer<Q: Question>(
    cluster: Arc<Cluster>,
    id: i32,
    question: Q,
) -> Result<Q::Answer, String> {
    let (text, seconds) = (json!(question).to_string(), Q::PATIENCE.as_secs());
    let answer = tokio::time::timeout(Q::PATIENCE, cluster.ask(id, Q::NAME, text.into())).await;
    let answer = answer.map_err(|_| format!("no answer within {seconds} seconds"))?;
    serde_json::from_slice(&answer.map_err(|refusal| refusal.to_string())?)
        .map_err(|error| format!("its answer cannot be read: {error}"))
}
