//! The HTTP socket. It opens before the broker does, and under test outlives one broker after
//! another, so each request goes to whichever routes are current.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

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

use super::{Api, control, health};
use crate::testing::Fixture;

/// How long requests in progress get to finish, so that a stalled client cannot hold up an exit.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// Dropping it closes the socket.
pub(crate) struct Port {
    address: SocketAddr,
    kafka: SocketAddr,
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
    pub(crate) fn open(socket: TcpListener, address: SocketAddr, kafka: SocketAddr) -> Self {
        let current = health::without_broker("starting");
        let routes = Arc::new(Mutex::new(Routes { current, controls: None }));
        let (closing, serving) = (CancellationToken::new(), TaskTracker::new());
        serving.spawn(serve(socket, Arc::clone(&routes), closing.clone()));
        serving.close();
        Self { address, kafka, routes, closing: closing.drop_guard(), serving }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves the routes of this broker from now on.
    pub(crate) fn show(&self, broker: &Arc<Broker>, worker: &Worker) {
        let (broker, worker) = (Arc::clone(broker), worker.clone());
        let api = Api { broker, worker, worker_id: self.address.to_string(), kafka: self.kafka };
        let mut routes = self.routes.lock();
        routes.current = super::routes(Arc::new(api));
        routes.controls.get_or_insert_with(control::absent);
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

async fn serve(socket: TcpListener, routes: Arc<Mutex<Routes>>, closing: CancellationToken) {
    let front = Router::new().fallback(forward).with_state(routes);
    let serving =
        axum::serve(socket, front).with_graceful_shutdown(closing.clone().cancelled_owned());
    let out_of_time = async {
        closing.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        _ = serving => {}
        () = out_of_time => {}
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
