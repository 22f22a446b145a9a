//! The thread that a test's broker runs on.
//!
//! With a runtime of its own the broker needs none from the test, goes on while the test blocks,
//! is not fooled by a paused Tokio clock, and can be stopped from `Drop` wherever that happens.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::Fixture;
use super::error::Result;

/// Dropping it stops the broker, and waits for every thread that it had.
pub(super) struct Host {
    pub(super) fixture: Arc<Fixture>,
    runtime: Handle,
    _thread: Thread,
}

struct Thread(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Host {
    pub(super) fn start(
        starting: impl Future<Output = Result<Arc<Fixture>>> + Send + 'static,
    ) -> Result<Self> {
        let ((started, outcome), (stop, stopped)) = (mpsc::channel(), oneshot::channel::<()>());
        let run = move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = match builder.enable_all().thread_name("amphour-disk").build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(started.send(Err(error.into()))),
            };
            runtime.block_on(async {
                let fixture = match starting.await {
                    Ok(fixture) => fixture,
                    Err(error) => return drop(started.send(Err(error))),
                };
                let _ = started.send(Ok((Arc::clone(&fixture), Handle::current())));
                let _ = stopped.await;
                // The data is about to be thrown away.
                let _ = fixture.shutdown().await;
            });
        };
        let thread = std::thread::Builder::new().name("amphour".into()).spawn(run)?;
        let _thread = Thread(Some((stop, thread)));
        let (fixture, runtime) = outcome.recv().expect(PANICKED)?;
        Ok(Self { fixture, runtime, _thread })
    }

    /// Runs `work` on the broker's thread, and waits for it.
    pub(super) fn run<T: Send + 'static, Work: Future<Output = T> + Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Fixture>) -> Work,
    ) -> T {
        // Tokio's own channels refuse to block inside a runtime, which the caller may be in.
        let ((done, outcome), work) = (mpsc::channel(), work(Arc::clone(&self.fixture)));
        self.runtime.spawn(async move { drop(done.send(work.await)) });
        outcome.recv().expect(PANICKED)
    }
}

const PANICKED: &str = "the broker has panicked; the message above says why";

impl Drop for Thread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}
