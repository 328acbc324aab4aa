//! The tasks that take a source's work in.

use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;
use std::time::Duration;
use std::{io, process, thread};

use super::task::{Role, Task};
use super::{World, api};
use crate::outside;
use crate::service::{Entrance, Feed, Handling, us};
use api::io::AsyncReadExt;
use api::net::{UnixListener, UnixStream};
use api::sync::mpsc;

/// A message on a socket is the time at which it was sent.
type Message = [u8; 8];

pub fn start(world: &'static World, part: usize) {
    let source = &world.service.sources[part];
    let most = source.amounts.iter().copied().max().unwrap_or_default();
    match source.feed {
        Feed::Open(entrance, handling)
        | Feed::Closed(entrance, handling)
        | Feed::Burst(entrance, handling) => match entrance {
            Entrance::Stream => read_stream(world, part, handling).expect("no socket"),
            Entrance::Accept => accept(world, part, handling).expect("no listener"),
            Entrance::Channel => receive(world, part, handling),
            Entrance::Spawn => send_from_thread(world, part, move || {
                spawn_handler(world, part, handling, None);
            }),
        },
        Feed::Batch => Task::spawn(world, part, Role::Resident, |task| async move {
            for ((from, _), amount) in world.service.phases().into_iter().zip(&source.amounts) {
                task.sleep_until(from).await;
                for _ in 0..*amount {
                    spawn_handler(world, part, Handling::Task, None);
                }
            }
        }),
        Feed::Loops | Feed::Ticks(_) => {
            for rank in 0..most {
                Task::spawn(world, part, Role::Resident, |task| repeat(task, rank));
            }
        }
    }
}

/// One of a source's loops. It rests in the phases that have no more than `rank` of them.
async fn repeat(task: Task, rank: u32) {
    let (service, ledger) = (task.world.service, task.world.ledger);
    let source = &service.sources[task.part()];
    loop {
        let began = ledger.now();
        let phase = service.phase_at(began);
        if rank >= source.amounts[phase] {
            match service.changes.get(phase) {
                Some(change) => task.sleep_until(*change).await,
                None => return,
            }
            continue;
        }
        task.handle_message().await;
        if let Feed::Ticks(period) = source.feed {
            task.sleep_until(began + period).await;
        }
    }
}

fn send_from_thread(world: &'static World, part: usize, send: impl FnMut() + Send + 'static) {
    thread::spawn(move || {
        let _entered = world.handle.enter();
        let answered = &world.answered[part];
        outside::send_messages(world.service, world.ledger, part, answered, send);
    });
}

fn stamp(world: &World) -> Message {
    (world.ledger.now().as_micros() as u64).to_le_bytes()
}

/// `None` once the sender has gone, at the end of the run.
async fn read_message(task: &Task, stream: &mut UnixStream) -> Option<()> {
    let read = async { stream.read_u64_le().await.ok().map(us) };
    let sent = |time: &Option<Duration>| time.unwrap_or(Duration::MAX);
    task.receive(read, sent).await.map(drop)
}

fn read_stream(world: &'static World, part: usize, handling: Handling) -> io::Result<()> {
    let (mut sender, stream) = net::UnixStream::pair()?;
    stream.set_nonblocking(true)?;
    let mut stream = UnixStream::from_std(stream)?;
    Task::spawn(world, part, Role::Resident, |task| async move {
        while read_message(&task, &mut stream).await.is_some() {
            dispatch(&task, handling, None).await;
        }
    });
    send_from_thread(world, part, move || {
        sender.write_all(&stamp(world)).expect("cannot send");
    });
    Ok(())
}

fn receive(world: &'static World, part: usize, handling: Handling) {
    let (sender, mut receiver) = mpsc::channel(256);
    Task::spawn(world, part, Role::Resident, |task| async move {
        while task.wait(receiver.recv()).await.is_some() {
            dispatch(&task, handling, None).await;
        }
    });
    send_from_thread(world, part, move || {
        sender.blocking_send(()).expect("cannot send");
    });
}

/// The socket is a Unix one: a full backlog of TCP's makes a client wait for whole seconds.
fn accept(world: &'static World, part: usize, handling: Handling) -> io::Result<()> {
    let name = format!("gmp-load-twin-{}-{part}", process::id());
    let address = net::SocketAddr::from_abstract_name(name)?;
    let listener = net::UnixListener::bind_addr(&address)?;
    listener.set_nonblocking(true)?;
    let listener = UnixListener::from_std(listener)?;
    Task::spawn(world, part, Role::Resident, |task| async move {
        loop {
            match task.wait(listener.accept()).await {
                Ok((connection, _)) => dispatch(&task, handling, Some(connection)).await,
                // Out of descriptors, until some handlers have ended.
                Err(_) => task.sleep_until(world.ledger.now() + us(10_000)).await,
            }
        }
    });
    send_from_thread(world, part, move || {
        let connect = || net::UnixStream::connect_addr(&address);
        while connect()
            .and_then(|mut it| it.write_all(&stamp(world)))
            .is_err()
        {
            thread::sleep(us(10_000));
        }
    });
    Ok(())
}

async fn dispatch(task: &Task, handling: Handling, connection: Option<UnixStream>) {
    match handling {
        Handling::Inline => serve(task, connection).await,
        _ => spawn_handler(task.world, task.part(), handling, connection),
    }
}

fn spawn_handler(
    world: &'static World,
    part: usize,
    handling: Handling,
    connection: Option<UnixStream>,
) {
    let spawn = move || {
        Task::spawn(world, part, Role::Handler, |task| async move {
            serve(&task, connection).await;
        });
    };
    match handling {
        Handling::Child => Task::spawn(world, part, Role::Parent, |_| async move { spawn() }),
        _ => spawn(),
    }
}

async fn serve(task: &Task, mut connection: Option<UnixStream>) {
    if let Some(connection) = &mut connection {
        read_message(task, connection).await;
    }
    task.handle_message().await;
}
