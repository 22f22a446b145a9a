//! From an accepted socket to a connection whose client is known: TLS, and then SASL.

use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::Str;
use tokio::net::TcpStream;

use super::{Connection, Hangup, Inbox, Login, Outbox, Pipeline, Session, Transport};
use crate::listener::{Entrance, Ticket, Tls};
use crate::{Address, Broker};

const ANONYMOUS: &str = "User:ANONYMOUS";
/// The kernel would queue megabytes for each client that does not read, and in a container they
/// count as ours. That is a little faster, so the first few connections may have it. A later one
/// gets its share of this.
const UNSENT_BYTES: usize = 32 << 20;
const MIN_UNSENT_BYTES: usize = 32 << 10;
const FEW_CONNECTIONS: usize = 32;
/// Stands in for a timeout that is switched off.
const A_LONG_TIME: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// It gives `None` if the client leaves first, or the connection is to close.
pub(super) async fn open(
    broker: Arc<Broker>,
    socket: TcpStream,
    entrance: &Entrance,
    ticket: Ticket,
    is_kafka_client: &mut bool,
) -> Result<Option<Connection>, Hangup> {
    let closing = ticket.closing.clone();
    let time = Duration::from_millis(broker.config.settings.setup_timeout_ms);
    let steps = async {
        let mut connection = Connection::new(broker, socket, entrance, ticket).await?;
        Ok(connection.log_in(is_kafka_client).await?.then_some(connection))
    };
    tokio::select! {
        biased;
        opened = steps => opened,
        () = closing.cancelled() => Ok(None),
        () = tokio::time::sleep(time) => Err(Hangup::SlowSetup(time)),
    }
}

impl Connection {
    async fn new(
        broker: Arc<Broker>,
        socket: TcpStream,
        Entrance { name, advertised, security }: &Entrance,
        ticket: Ticket,
    ) -> Result<Self, Hangup> {
        socket.set_nodelay(true)?;
        if ticket.others >= FEW_CONNECTIONS {
            let share = (UNSENT_BYTES / ticket.others).max(MIN_UNSENT_BYTES);
            platform::limit_unsent(socket.as_fd(), share as u32);
        }
        let mut reached = Address::from(socket.local_addr()?);
        let (transport, principal) = match &security.tls {
            Some(tls) => shake_hands(tls, socket).await?,
            None => (Transport::Plain(Arc::new(socket)), None),
        };
        // Our certificate may be for that name, and not for the address.
        if let Transport::Secure(stream) = &transport
            && let Some(name) = stream.server_name()
        {
            reached.host = name.to_owned();
        }
        let session = Session {
            peer: ticket.peer,
            principal: principal.unwrap_or_else(|| ANONYMOUS.into()),
            listener: name.clone(),
            advertised: advertised.clone().unwrap_or(reached),
            closing: ticket.closing.clone(),
            fetches: Default::default(),
            topics: Default::default(),
            permits: Default::default(),
        };
        let settings = &broker.config.settings;
        let max_idle = u64::try_from(settings.connections_max_idle_ms).ok().filter(|&ms| ms > 0);
        let login = |sasl| Box::new(Login::new(Arc::clone(&broker), sasl));
        let (memory, max_frame_bytes) = match security.sasl {
            Some(_) => (&broker.strangers_memory, settings.max_login_bytes),
            None => (&broker.memory, settings.max_request_bytes),
        };
        Ok(Self {
            login: security.sasl.clone().map(login),
            inbox: Inbox::new(Arc::clone(memory), max_frame_bytes),
            memory: Arc::clone(memory),
            max_idle: max_idle.map_or(A_LONG_TIME, Duration::from_millis).min(A_LONG_TIME),
            produces: Pipeline::default(),
            outbox: Outbox::default(),
            is_kafka_client: false,
            transport,
            ticket,
            session,
            broker,
        })
    }

    /// Serves requests until the client has logged in, if it must, and says whether it stayed.
    async fn log_in(&mut self, is_kafka_client: &mut bool) -> Result<bool, Hangup> {
        while let Some(login) = &self.login {
            if let Some(principal) = login.principal() {
                self.session.principal = principal;
                self.memory = Arc::clone(&self.broker.memory);
                self.inbox.memory = Arc::clone(&self.memory);
                self.inbox.max_frame_bytes = self.broker.config.settings.max_request_bytes;
                self.ticket.introduce();
                break;
            }
            match self.inbox.next_frame()? {
                Some(frame) => self.begin(frame).await?,
                None if self.inbox.fill(&mut self.transport).await? => {}
                None => return Ok(false),
            }
            *is_kafka_client = self.is_kafka_client;
        }
        Ok(true)
    }
}

/// Also gives the principal that the client's certificate stands for.
async fn shake_hands(tls: &Tls, socket: TcpStream) -> Result<(Transport, Option<Str>), Hangup> {
    let stream = tls.acceptor.accept(socket).await.map_err(|error| match error.kind() {
        ErrorKind::InvalidData => Hangup::Tls(error),
        _ => Hangup::Socket(error),
    })?;
    let principal = match (&tls.principals, stream.peer_subject().map_err(Hangup::Tls)?) {
        (Some(rules), Some(subject)) => {
            let name = rules.user(&subject).ok_or(Hangup::Unmapped(subject))?;
            Some(format!("User:{name}").into())
        }
        _ => None,
    };
    Ok((Transport::Secure(stream), principal))
}
