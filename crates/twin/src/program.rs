//! A program: the settings of a runtime, and a tree of steps.
//!
//! The variants here only name the steps. `interpreter` has a file for each group, where one arm
//! says what each does.

use std::fmt;

/// A program has so many objects of each sort: channels, locks, slots for handles.
pub const OBJECTS: usize = 2;

#[derive(Clone)]
pub struct Program {
    pub setup: Setup,
    /// Each is run by a `block_on` of its own. Then the runtime is dropped.
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setup {
    pub flavor: Flavor,
    /// Of each channel, and the permits of each semaphore.
    pub capacity: usize,
    pub event_interval: Option<u32>,
    pub global_queue_interval: Option<u32>,
    pub blocking_threads: usize,
    /// Tasks that yield for ever, so that other work is always waiting.
    pub neighbours: usize,
}

impl Setup {
    pub fn is_paused(&self) -> bool {
        self.flavor == Flavor::Paused
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flavor {
    /// `current_thread` with a paused clock. All tasks share their objects and one log.
    Paused,
    /// With this flavour and the next, each task has objects and a log of its own.
    CurrentThread,
    Workers(usize),
}

#[derive(Clone)]
pub struct Step {
    /// Names the step in logs.
    pub id: u32,
    pub op: Op,
    /// Which object it works on, below [`OBJECTS`].
    pub object: usize,
    /// Milliseconds, bytes, permits or turns.
    pub amount: u32,
    pub body: Vec<Step>,
}

macro_rules! ops {
    ($($(#[$doc:meta])* $group:ident { $($name:ident)* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Op { $($group($group),)* }
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, PartialEq)]
            pub enum $group { $($name,)* }

            impl From<$group> for Op {
                fn from(op: $group) -> Op {
                    Op::$group(op)
                }
            }
        )*
    };
}

ops! {
    Mpsc {
        Send TrySend Reserve ReserveMany Recv TryRecv RecvMany Close Closed DropSender DropReceiver
        Inspect
    }
    Unbounded { Send Recv TryRecv RecvMany Close Closed DropSender DropReceiver Inspect }
    Oneshot { Send Recv TryRecv Close Closed DropSender DropReceiver Inspect }
    Broadcast { Send Recv TryRecv Subscribe Closed DropSender DropReceiver Inspect }
    Watch { Send Replace Changed WaitFor Subscribe Closed DropSender DropReceiver Inspect }
    Lock { Mutex TryMutex Read TryRead Write TryWrite Downgrade }
    Semaphore { Acquire TryAcquire Take Add Forget Close Inspect }
    Notify { One Last Waiters Wait Enable }
    Once { Init FailInit Set Wait Barrier }
    Flow {
        Sequence Repeat Select Join TryJoin Unordered NowOrNever Unconstrained Yield SelfWake
        Pending Spend CountBudget Defer Panic Compute Block
    }
    Time { Sleep Reset Timeout Expired Distant Advance Tick }
    Task { Spawn SpawnLocal Await Abort IsFinished }
    JoinSet { Spawn Next TryNext AbortAll DetachAll Shutdown Drop }
    Blocking { Call Detach Save }
    File { Write Read Seek Flush SetLen Metadata Scan Relay CancelCopy Pipeline }
    Duplex {
        Write WriteAll Buffered Read ReadExact ReadToEnd ReadUntil Copy CopyBuf
        Shutdown DropWriter DropReader
    }
    Pipe { Write Read DropWriter DropReader }
    /// What the thread that owns the runtime does.
    Root { BlockOn RunUntil AwaitLocalSet DropLocalSet Enter }
    /// Steps that involve other tasks or threads, and end alike in whatever order those run.
    Shared {
        Child Local Beside Crowd Cancel Linger Closure InPlace Nap Mutex RwLock Semaphore
        ViaMpsc ViaUnbounded ViaBroadcast ViaWatch ViaNotify ViaDuplex ViaPipe ViaThread
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:?}", self.setup)?;
        write_steps(f, &self.steps, 1)
    }
}

fn write_steps(f: &mut fmt::Formatter<'_>, steps: &[Step], depth: usize) -> fmt::Result {
    for step in steps {
        write!(f, "{}#{} {:?}", "    ".repeat(depth), step.id, step.op)?;
        if step.object != 0 {
            write!(f, " on {}", step.object)?;
        }
        if step.amount != 0 {
            write!(f, " {}", step.amount)?;
        }
        writeln!(f)?;
        write_steps(f, &step.body, depth + 1)?;
    }
    Ok(())
}
