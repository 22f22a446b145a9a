//! What Kafka's ACLs let an HTTP user do. The user NAME is the principal `User:NAME`.
//!
//! No reply is filtered: a user gets all of it or none. A path that is not named here is for super
//! users, so a new route is closed until somebody opens it.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use broker::Broker;
use broker::access::{CLUSTER_NAME, Operation, ResourceType};
use percent_encoding::percent_decode_str;

use super::error::ApiError;
use super::guard::{Caller, Identity};

#[derive(Debug, PartialEq)]
pub(super) enum Need<'a> {
    Nothing,
    /// Names, sizes and lags, which come for all topics and groups at once.
    Overview,
    Topic(Operation, Cow<'a, str>),
    ConnectorConfigs,
    /// A connector reads and writes topics as the broker itself, and so do the test controls.
    SuperUser,
}

impl<'a> Need<'a> {
    fn of(method: &Method, path: &'a str) -> Self {
        let topic = |name| percent_decode_str(name).decode_utf8_lossy();
        if method != Method::GET && method != Method::HEAD {
            return Self::SuperUser;
        }
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            [""] | ["healthz" | "readyz" | "health", ..] => Self::Nothing,
            ["metrics"] | ["ui", "api", "pulse" | "overview" | "topics" | "groups" | "group"] => {
                Self::Overview
            }
            ["ui", "api", "topics", _] | ["ui", "api", "connectors" | "nodes"] => Self::Overview,
            ["ui", "api", "topics", name, "settings"] => {
                Self::Topic(Operation::DescribeConfigs, topic(name))
            }
            ["ui", "api", "topics", name, "partitions", _, "records", ..] => {
                Self::Topic(Operation::Read, topic(name))
            }
            ["ui", "api", "connector"] | ["connectors" | "connector-plugins", ..] => {
                Self::ConnectorConfigs
            }
            ["ui", "api", ..] => Self::SuperUser,
            ["ui", ..] => Self::Nothing,
            _ => Self::SuperUser,
        }
    }

    /// The refusal says what is lacking.
    pub(super) fn check(&self, broker: &Broker, caller: &Caller) -> Result<(), ApiError> {
        let has_authorizer = broker.has_authorizer();
        let principal = match &caller.identity {
            _ if *self == Self::Nothing => return Ok(()),
            Identity::Anyone | Identity::User(_) if !has_authorizer => return Ok(()),
            Identity::User(name) => format!("User:{name}"),
            _ => return Err(ApiError::new(StatusCode::FORBIDDEN, "this needs a login")),
        };
        let may = |operation, kind, name| {
            broker.allows(&principal, caller.address, operation, kind, name)
        };
        let on_cluster = |operation| may(operation, ResourceType::Cluster, CLUSTER_NAME);
        let sees_all = || {
            let sees =
                |kind| broker.allows_every(&principal, caller.address, Operation::Describe, kind);
            on_cluster(Operation::Describe)
                && sees(ResourceType::Topic)
                && sees(ResourceType::Group)
        };
        let all = "DESCRIBE on the cluster, every topic and every group";
        let lacking = match self {
            Self::Overview if !sees_all() => all.to_owned(),
            Self::ConnectorConfigs if !(sees_all() && on_cluster(Operation::DescribeConfigs)) => {
                format!("{all}, and DESCRIBE_CONFIGS on the cluster")
            }
            Self::Topic(operation, name) if !may(*operation, ResourceType::Topic, name) => {
                format!("{operation} on the topic {name}")
            }
            Self::SuperUser if !broker.is_super_user(&principal) => "to be in super.users".into(),
            _ => return Ok(()),
        };
        Err(ApiError::new(StatusCode::FORBIDDEN, format!("{principal} needs {lacking} for this")))
    }
}

pub(super) async fn authorize(
    State(broker): State<Arc<Broker>>,
    caller: axum::Extension<Caller>,
    request: Request,
) -> Result<Request, ApiError> {
    Need::of(request.method(), request.uri().path()).check(&broker, &caller)?;
    Ok(request)
}
