//! The part of ZeroMQ's wire protocol that PUSH and PULL need: ZMTP 3, without security.
//!
//! The `zeromq` crate reserves as much memory as a frame's header claims, and has no setting to
//! bound that, so eight bytes from any peer could abort the process.

use std::io::{self, ErrorKind};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

/// The largest control message, in bytes. A larger one is skipped without being held in memory.
pub(super) const MAX_MESSAGE_BYTES: usize = 1 << 20;

const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;

const READY: &[u8] = b"\x05READY";
const PING: &[u8] = b"\x04PING";
const PONG: &[u8] = b"\x04PONG";
const SOCKET_TYPE: &[u8] = b"Socket-Type";
const NULL_MECHANISM: &[u8; 20] = b"NULL\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Push,
    Pull,
}

/// What a peer sent.
pub(super) enum Incoming {
    Message(Vec<u8>),
    /// A frame that claims so many bytes. The next read skips them.
    Oversized(u64),
    /// The first of several frames that make one message. The next read skips the others.
    Multipart,
    Pong,
    Closed,
}

/// A connection after its handshake. A future that is dropped leaves it unusable.
pub(super) struct Connection {
    stream: BufReader<Box<dyn Stream>>,
    /// The peer speaks ZMTP 3.1, as libzmq does since 4.2.
    answers_pings: bool,
    to_skip: u64,
    in_multipart: bool,
}

impl Connection {
    pub(super) async fn open(stream: Box<dyn Stream>, role: Role) -> io::Result<Self> {
        let stream = BufReader::new(stream);
        let mut connection = Self { stream, answers_pings: false, to_skip: 0, in_multipart: false };
        connection.greet().await?;
        let (ours, theirs) = match role {
            Role::Push => (b"PUSH", b"PULL"),
            Role::Pull => (b"PULL", b"PUSH"),
        };
        let ready = [READY, &[11], SOCKET_TYPE, &4_u32.to_be_bytes(), ours].concat();
        connection.stream.write_all(&frame(COMMAND, &ready)).await?;

        let (flags, length) = connection.header().await?;
        let ready = if flags & COMMAND == 0 { None } else { connection.body(length).await? };
        if ready.as_deref().and_then(socket_type) != Some(theirs) {
            return Err(refuse(format!("the peer is not a {} socket", theirs.escape_ascii())));
        }
        Ok(connection)
    }

    async fn greet(&mut self) -> io::Result<()> {
        let mut greeting = [0; 64];
        greeting[..12].copy_from_slice(b"\xff\0\0\0\0\0\0\0\0\x7f\x03\x01");
        greeting[12..32].copy_from_slice(NULL_MECHANISM);
        self.stream.write_all(&greeting).await?;

        // In steps, so that another protocol is refused without waiting for 64 bytes of it.
        if self.stream.read_u8().await? != 0xff {
            return Err(refuse("the peer does not speak ZeroMQ"));
        }
        self.stream.read_exact(&mut greeting[1..11]).await?;
        if greeting[9] & 1 == 0 || greeting[10] < 3 {
            return Err(refuse("the peer does not speak ZMTP 3 (ZeroMQ 4 or later)"));
        }
        self.stream.read_exact(&mut greeting[11..]).await?;
        if greeting[12..32] != *NULL_MECHANISM {
            return Err(refuse("the peer asks for a security mechanism, and none is supported"));
        }
        self.answers_pings = (greeting[10], greeting[11]) >= (3, 1);
        Ok(())
    }

    /// Writes a message. A write to a peer that has just gone still succeeds, so a ping follows
    /// where the peer knows those: its pong shows that the message was read.
    pub(super) async fn send(&mut self, message: &[u8]) -> io::Result<()> {
        let mut bytes = frame(0, message);
        if !self.answers_pings {
            let closed = tokio::time::timeout(Duration::from_millis(1), self.stream.fill_buf());
            if closed.await.is_ok() {
                return Err(ErrorKind::ConnectionReset.into());
            }
            return self.stream.write_all(&bytes).await;
        }
        bytes.extend(frame(COMMAND, &[PING, &[0, 0]].concat()));
        self.stream.write_all(&bytes).await?;
        match self.receive().await? {
            Incoming::Pong => Ok(()),
            Incoming::Closed => Err(ErrorKind::ConnectionReset.into()),
            _ => Err(refuse("the peer sent a message, which a PULL socket never does")),
        }
    }

    /// Reads up to the next thing worth telling, and answers pings on the way.
    pub(super) async fn receive(&mut self) -> io::Result<Incoming> {
        loop {
            let mut skipped = (&mut self.stream).take(std::mem::take(&mut self.to_skip));
            tokio::io::copy(&mut skipped, &mut tokio::io::sink()).await?;
            if self.stream.fill_buf().await?.is_empty() {
                return Ok(Incoming::Closed);
            }
            let (flags, length) = self.header().await?;
            if flags & COMMAND == 0 && (self.in_multipart || flags & MORE != 0) {
                self.to_skip = length;
                if std::mem::replace(&mut self.in_multipart, flags & MORE != 0) {
                    continue;
                }
                return Ok(Incoming::Multipart);
            }
            match self.body(length).await? {
                None => return Ok(Incoming::Oversized(length)),
                Some(message) if flags & COMMAND == 0 => return Ok(Incoming::Message(message)),
                Some(command) if command.starts_with(PONG) => return Ok(Incoming::Pong),
                Some(command) => self.answer(&command).await?,
            }
        }
    }

    /// A ping holds two bytes of time to live, then up to 16 that its pong repeats.
    async fn answer(&mut self, command: &[u8]) -> io::Result<()> {
        let Some(context) = command.strip_prefix(PING).and_then(|ping| ping.get(2..)) else {
            return Ok(());
        };
        let pong = [PONG, &context[..context.len().min(16)]].concat();
        self.stream.write_all(&frame(COMMAND, &pong)).await
    }

    async fn header(&mut self) -> io::Result<(u8, u64)> {
        let flags = self.stream.read_u8().await?;
        if flags & !(MORE | LONG | COMMAND) != 0 {
            return Err(refuse("the peer sent something that is not a ZeroMQ frame"));
        }
        let length = match flags & LONG {
            0 => self.stream.read_u8().await?.into(),
            _ => self.stream.read_u64().await?,
        };
        Ok((flags, length))
    }

    /// `None` beyond the limit. Below it, memory grows with what arrives, not with the claim.
    async fn body(&mut self, length: u64) -> io::Result<Option<Vec<u8>>> {
        if length > MAX_MESSAGE_BYTES as u64 {
            self.to_skip = length;
            return Ok(None);
        }
        let mut body = Vec::new();
        if (&mut self.stream).take(length).read_to_end(&mut body).await? as u64 != length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(Some(body))
    }
}

fn frame(flags: u8, body: &[u8]) -> Vec<u8> {
    match u8::try_from(body.len()) {
        Ok(length) => [&[flags, length], body].concat(),
        Err(_) => [&[flags | LONG], &(body.len() as u64).to_be_bytes()[..], body].concat(),
    }
}

/// The property `Socket-Type` of a READY command.
fn socket_type(command: &[u8]) -> Option<&[u8]> {
    let mut rest = command.strip_prefix(READY)?;
    loop {
        let name_length = usize::from(*rest.split_off_first()?);
        let name = rest.split_off(..name_length)?;
        let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
        let value = rest.split_off(..usize::try_from(length).ok()?)?;
        if name.eq_ignore_ascii_case(SOCKET_TYPE) {
            return Some(value);
        }
    }
}

fn refuse(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}
