//! ConsumerGroupHeartbeat (key 68). From v1 members make up their own ids (KIP-1082), and may
//! subscribe by regular expression.

use kafka_proto::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use super::Context;
use crate::Refusal;
use crate::access::Operation;
use crate::groups::check_heartbeat;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> ConsumerGroupHeartbeatResponse {
    beat(cx, request).await.unwrap_or_else(|refusal| {
        let response = ConsumerGroupHeartbeatResponse::default();
        response.error_code(refusal.code()).error_message(refusal.message())
    })
}

async fn beat(
    cx: &Context<'_>,
    request: ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
    cx.access().group(Operation::Read, &request.group_id)?;
    for name in request.subscribed_topic_names.iter().flatten() {
        cx.access().topic(Operation::Describe, name)?;
    }
    check_heartbeat(&request, cx.version())?;
    let (broker, id, caller) = (cx.broker, request.group_id.clone(), cx.caller());
    let pace = broker.pace_of(&id);
    let beat = broker
        .in_group(&id, |groups, step| groups.consumer_heartbeat(step, cx, &caller, pace, request));
    beat.await?
}
