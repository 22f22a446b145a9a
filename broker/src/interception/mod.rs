//! What a test puts between clients and the handlers: faults, and a log of requests.
//!
//! A broker has an [`Interceptor`] only if its [`Config`](crate::Config) was given one. A request
//! that meets no fault is logged and takes the usual path. One that does runs alone, and its
//! handler is used as a black box: the parts that are to fail are taken out of the request, and
//! their errors are put into the response.

mod apis;
mod fault;
mod plan;
mod request_log;
mod subject;

use bytes::Bytes;
use kafka_proto::frame::RequestHeader;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::fault::{Action, Fault, FaultError};
use self::plan::Plan;
pub use self::request_log::LoggedRequest;
use self::request_log::RequestLog;
use crate::Broker;

/// The faults in force and the requests seen. It can outlive a broker, and serve the next.
#[derive(Debug, Default)]
pub struct Interceptor(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// Oldest first.
    faults: Vec<Fault>,
    /// Ends the delays of these faults.
    cleared: CancellationToken,
    log: RequestLog,
}

impl Interceptor {
    /// Puts a fault in force, after those that already are.
    pub fn inject(&self, fault: Fault) -> Result<(), FaultError> {
        fault.check()?;
        let faults = &mut self.0.lock().faults;
        if faults.len() >= fault::MAX_FAULTS {
            return Err(FaultError::TooMany);
        }
        faults.push(fault);
        Ok(())
    }

    /// The faults in force, oldest first, each with the times that it has left.
    pub fn faults(&self) -> Vec<Fault> {
        self.0.lock().faults.clone()
    }

    /// Removes every fault. Requests that are being delayed go on at once.
    pub fn clear_faults(&self) {
        let mut state = self.0.lock();
        state.faults.clear();
        std::mem::take(&mut state.cleared).cancel();
    }

    /// The latest requests, in the order of their arrival.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.0.lock().log.entries()
    }

    /// Empties the log.
    pub fn clear_requests(&self) {
        self.0.lock().log = RequestLog::default();
    }

    /// Logs a request, and says what is to happen to it if that is anything unusual.
    pub(crate) fn inspect(
        &self,
        broker: &Broker,
        header: &RequestHeader,
        body: &Bytes,
    ) -> Option<Box<Plan>> {
        // The usual path knows what to do with a request that cannot be read.
        let mut request = apis::decode(header, body).ok()?;
        let subject = request.subject(broker);
        let kept_bytes = body.len() - request.forget_records();

        let mut state = self.0.lock();
        let State { faults, cleared, log } = &mut *state;
        let plan = Plan::choose(faults, cleared, header, &subject);
        let fault = plan.as_ref().and_then(|plan| plan.action());
        log.push(header, subject.topics, fault, request.into(), kept_bytes);
        plan
    }
}
