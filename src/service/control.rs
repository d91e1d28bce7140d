//! Runs a control command in the service if that is running, and otherwise in this process under the folder's lock.
//!
//! On the socket the client sends two streams, the command and its input, and the service returns two,
//! the output and the reply.

use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use tagbridge_model::config::Config;

use super::command::{run_audited, system_user};
use super::frames::{FrameReader, FrameWriter};
use super::{Appliance, ControlCommand, Folder};

const MAX_COMMAND_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Request {
    version: String,
    name: String,
    user: String,
    /// Every release must be able to parse a request, if only to answer that the versions differ.
    #[serde(rename = "order")]
    command: Box<RawValue>,
}

/// Sends a command that has no streams.
pub fn ask<C: ControlCommand>(config: &Config, command: C) -> anyhow::Result<C::Reply> {
    send(config, command, &mut io::empty(), &mut io::sink())
}

/// Runs a command with an input and an output stream. Open the user's files before calling this, because a process that
/// runs as root may switch to the folder's owner here.
pub fn send<C: ControlCommand>(
    config: &Config,
    command: C,
    input: &mut (dyn Read + Send),
    output: &mut dyn Write,
) -> anyhow::Result<C::Reply> {
    let folder = Folder::open(&config.data_dir)?;
    let user = system_user();
    let mut report_wait_at = Some(Instant::now() + Duration::from_secs(3));
    loop {
        match UnixStream::connect(folder.socket()) {
            Ok(socket) => return send_to_service(&socket, &command, user, input, output),
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                bail!("cannot reach the service: {cause}. Run this with sudo, or as the data folder's owner")
            }
            Err(_) => {}
        }
        if folder.try_lock_for_command()? {
            let appliance = Appliance::direct(config.clone());
            let reply = run_audited(command, &user, &appliance, input, output);
            appliance.close();
            return reply;
        }
        if report_wait_at.take_if(|at| *at <= Instant::now()).is_some() {
            eprintln!("waiting for another tagbridge that is working on {}", config.data_dir.display());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn send_to_service<C: ControlCommand>(
    socket: &UnixStream,
    command: &C,
    user: String,
    input: &mut (dyn Read + Send),
    output: &mut dyn Write,
) -> anyhow::Result<C::Reply> {
    let request = Request {
        version: tagbridge_core::VERSION.into(),
        name: C::NAME.into(),
        user,
        command: to_raw_value(command)?,
    };
    std::thread::scope(|threads| {
        let sending = threads.spawn(|| {
            let sent = send_streams(socket, &request, input);
            // If the input stream is unfinished, this makes the command fail in the service and change nothing.
            let _ = socket.shutdown(Shutdown::Write);
            sent
        });
        let reply = receive_streams(socket, output);
        let _ = socket.shutdown(Shutdown::Both);
        let sent = sending.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        match (reply?, sent) {
            (Ok(reply), _) => Ok(reply),
            (Err(_), Err(cause)) if !is_disconnect(&cause) => Err(cause.into()),
            (Err(message), _) => Err(anyhow!(message)),
        }
    })
}

fn is_disconnect(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

fn send_streams(socket: &UnixStream, request: &Request, input: &mut dyn Read) -> io::Result<()> {
    let mut stream = BufWriter::new(socket);
    write_json(&mut stream, request)?;
    let mut frames = FrameWriter(&mut stream);
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, input), &mut frames)?;
    frames.finish()
}

fn receive_streams<R: DeserializeOwned>(
    socket: &UnixStream,
    output: &mut dyn Write,
) -> anyhow::Result<Result<R, String>> {
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, socket);
    let reply =
        io::copy(&mut FrameReader::new(&mut stream), output).and_then(|_| read_json(&mut stream, u64::MAX));
    reply.map_err(|cause| match cause.kind() {
        io::ErrorKind::ConnectionAborted => anyhow!("the service stopped before it answered. Try again"),
        _ => cause.into(),
    })
}

fn write_json(stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frames = FrameWriter(stream);
    frames.write_all(&serde_json::to_vec(message)?)?;
    frames.finish()
}

fn read_json<T: DeserializeOwned>(stream: impl Read, max_bytes: u64) -> io::Result<T> {
    Ok(serde_json::from_str(&io::read_to_string(FrameReader::new(stream).take(max_bytes))?)?)
}

type Runner = fn(&Request, &Appliance, &mut dyn Read, &mut dyn Write) -> anyhow::Result<Box<RawValue>>;

/// The commands that the service takes.
#[derive(Default)]
pub(super) struct CommandTable(HashMap<&'static str, Runner>);

impl CommandTable {
    pub fn add<C: ControlCommand>(&mut self) {
        self.0.insert(C::NAME, |request, appliance, input, output| {
            let command: C = serde_json::from_str(request.command.get())?;
            Ok(to_raw_value(&run_audited(command, &request.user, appliance, input, output)?)?)
        });
    }

    fn answer(&self, socket: &UnixStream, appliance: &Appliance) -> io::Result<()> {
        let (mut from, mut to) = (BufReader::with_capacity(BUFFER_BYTES, socket), BufWriter::new(socket));
        let request: Request = read_json(&mut from, MAX_COMMAND_BYTES)?;
        let mut output = BufWriter::with_capacity(BUFFER_BYTES, FrameWriter(&mut to));
        let reply =
            match self.0.get(request.name.as_str()).filter(|_| request.version == tagbridge_core::VERSION) {
                Some(run) => run(&request, appliance, &mut FrameReader::new(&mut from), &mut output),
                None => Err(anyhow!(
                    "the running service is tagbridge {}, and this command is {}. Restart the service",
                    tagbridge_core::VERSION,
                    request.version
                )),
            };
        output.into_inner().map_err(|unwritten| unwritten.into_error())?.finish()?;
        write_json(&mut to, &reply.map_err(|cause| format!("{cause:#}")))
    }
}

/// Takes commands on the folder's socket until the returned task is aborted.
pub(super) fn listen(
    folder: &Folder,
    appliance: Arc<Appliance>,
    commands: CommandTable,
) -> anyhow::Result<tokio::task::JoinHandle<()>> {
    // The folder's lock is ours, so a socket here is left over from a crash.
    let _ = std::fs::remove_file(folder.socket());
    let listener =
        tokio::net::UnixListener::bind(folder.socket()).context("cannot make the control socket")?;
    let commands = Arc::new(commands);
    Ok(tokio::spawn(async move {
        loop {
            let Ok(socket) = listener.accept().await.and_then(|(socket, _)| socket.into_std()) else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (commands, appliance) = (commands.clone(), appliance.clone());
            tokio::task::spawn_blocking(move || {
                if let Err(cause) =
                    socket.set_nonblocking(false).and_then(|()| commands.answer(&socket, &appliance))
                {
                    tracing::debug!("a command hung up: {cause}");
                }
            });
        }
    }))
}
