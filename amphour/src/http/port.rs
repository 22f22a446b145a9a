//! The HTTP socket. It opens before the broker does, and under test outlives one broker after
//! another, so each request goes to whichever routes are current.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use bridge::worker::Worker;
use broker::Broker;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;
use tower_service::Service;

use super::connect::Connect;
use super::{Api, Guard, connections, control, health};
use crate::testing::Fixture;

/// Dropping it closes the socket.
pub(crate) struct Port {
    address: SocketAddr,
    scheme: &'static str,
    routes: Arc<Mutex<Routes>>,
    closing: DropGuard,
    serving: TaskTracker,
}

struct Routes {
    current: Router,
    /// Those under `/_test/`, which restart the broker and so cannot depend on one.
    controls: Option<Router>,
}

impl Port {
    pub(crate) fn open(socket: TcpListener, address: SocketAddr, guard: Guard) -> Self {
        let scheme = guard.settings.scheme();
        let current = health::without_broker("starting");
        let routes = Arc::new(Mutex::new(Routes { current, controls: None }));
        let (closing, serving) = (CancellationToken::new(), TaskTracker::new());
        let front = Router::new().fallback(forward).with_state(Arc::clone(&routes));
        serving.spawn(connections::serve(socket, guard, front, closing.clone()));
        serving.close();
        Self { address, scheme, routes, closing: closing.drop_guard(), serving }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(crate) fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.address)
    }

    /// Serves the routes of this broker from now on.
    pub(crate) fn show(&self, broker: &Arc<Broker>, worker: &Worker, kafka: SocketAddr) {
        let connect = self.connect(worker, broker.cluster_id(), true);
        let api =
            Api { broker: Arc::clone(broker), worker: worker.clone(), kafka, disk: <_>::default() };
        let mut routes = self.routes.lock();
        routes.current = super::routes(Arc::new(api), connect);
        routes.controls.get_or_insert_with(control::absent);
    }

    /// Serves the routes of connectors that run against another cluster.
    pub(crate) fn show_bridge(&self, worker: &Worker, cluster_id: &str) {
        self.routes.lock().current = super::bridge::routes(self.connect(worker, cluster_id, false));
    }

    fn connect(&self, worker: &Worker, cluster_id: &str, has_console: bool) -> Connect {
        let (worker_id, cluster_id) = (self.address.to_string(), cluster_id.to_owned());
        Connect { worker: worker.clone(), worker_id, cluster_id, has_console }
    }

    /// Lets go of the broker, and tells those who ask why there is none.
    pub(crate) fn show_phase(&self, phase: &'static str) {
        self.routes.lock().current = health::without_broker(phase);
    }

    pub(crate) fn add_controls(&self, fixture: Arc<Fixture>) {
        self.routes.lock().controls = Some(control::routes(fixture));
    }

    pub(crate) async fn close(&self) {
        self.closing.token().cancel();
        self.serving.wait().await;
        // The fixture owns this port, so these would keep both alive.
        self.routes.lock().controls = None;
    }
}

async fn forward(State(routes): State<Arc<Mutex<Routes>>>, request: Request) -> Response {
    let mut router = {
        let Routes { current, controls } = &*routes.lock();
        let is_control = request.uri().path().starts_with("/_test/");
        controls.as_ref().filter(|_| is_control).unwrap_or(current).clone()
    };
    let Ok(response) = router.call(request).await;
    response
}
