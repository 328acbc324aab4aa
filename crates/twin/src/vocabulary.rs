//! The steps that the generator draws from, in themes. A program uses a few themes, so that its
//! tasks meet on the same objects.

use crate::program::*;

/// What a step has inside it.
#[derive(Clone, Copy, PartialEq)]
pub enum Body {
    None,
    /// Steps that run in the same task.
    Inline,
    /// The same, and each is a branch.
    Branches,
    /// Steps that run in another task or on another thread.
    Apart,
}

#[derive(Clone, Copy)]
pub struct Word {
    pub op: Op,
    pub weight: usize,
    pub amounts: &'static [u32],
    pub body: Body,
}

macro_rules! theme {
    ($($weight:literal $op:path $([$($amount:literal),*])? $(, $body:ident)?;)*) => {
        vec![$(Word {
            op: $op.into(),
            weight: $weight,
            amounts: &[$($($amount),*)?],
            body: [$(Body::$body,)? Body::None][0],
        }),*]
    };
}

/// Themes whose steps involve no clock and no other thread. One task that has the objects to itself
/// gets the same results on any runtime.
pub fn self_contained() -> Vec<Vec<Word>> {
    vec![
        theme! {
            8 Mpsc::Send; 2 Mpsc::TrySend; 2 Mpsc::Reserve[0, 1], Inline;
            2 Mpsc::ReserveMany[0, 1, 2, 3], Inline; 8 Mpsc::Recv; 2 Mpsc::TryRecv;
            2 Mpsc::RecvMany[0, 1, 2, 50]; 1 Mpsc::Close; 1 Mpsc::Closed; 1 Mpsc::DropSender;
            1 Mpsc::DropReceiver; 2 Mpsc::Inspect;
        },
        theme! {
            8 Unbounded::Send[0, 0, 2, 40, 200]; 8 Unbounded::Recv; 2 Unbounded::TryRecv;
            2 Unbounded::RecvMany[0, 1, 2, 50]; 1 Unbounded::Close; 1 Unbounded::Closed;
            1 Unbounded::DropSender; 1 Unbounded::DropReceiver; 2 Unbounded::Inspect;
        },
        theme! {
            4 Oneshot::Send; 6 Oneshot::Recv; 2 Oneshot::TryRecv; 1 Oneshot::Close;
            2 Oneshot::Closed; 1 Oneshot::DropSender; 1 Oneshot::DropReceiver; 2 Oneshot::Inspect;
        },
        theme! {
            8 Broadcast::Send; 8 Broadcast::Recv[0, 1, 2]; 2 Broadcast::TryRecv[0, 1, 2];
            1 Broadcast::Subscribe[0, 1, 2]; 1 Broadcast::Closed; 1 Broadcast::DropSender;
            2 Broadcast::DropReceiver[0, 1, 2]; 2 Broadcast::Inspect[0, 1, 2];
        },
        theme! {
            6 Watch::Send; 2 Watch::Replace; 6 Watch::Changed; 2 Watch::WaitFor[0, 1, 3];
            1 Watch::Subscribe; 1 Watch::Closed; 1 Watch::DropSender; 1 Watch::DropReceiver;
            2 Watch::Inspect;
        },
        theme! { 12 Lock::Mutex, Inline; 3 Lock::TryMutex, Inline; },
        theme! {
            6 Lock::Read, Inline; 2 Lock::TryRead, Inline; 6 Lock::Write, Inline;
            2 Lock::TryWrite, Inline; 2 Lock::Downgrade, Inline;
        },
        theme! {
            8 Semaphore::Acquire[0, 1, 1, 2, 3], Inline; 2 Semaphore::TryAcquire[0, 1, 2], Inline;
            3 Semaphore::Take[1, 2]; 4 Semaphore::Add[0, 1, 2, 40]; 1 Semaphore::Forget[1, 2];
            1 Semaphore::Close; 3 Semaphore::Inspect;
        },
        theme! {
            5 Notify::One; 2 Notify::Last; 3 Notify::Waiters; 8 Notify::Wait;
            4 Notify::Enable[0, 1], Inline;
        },
        theme! {
            3 Once::Init, Inline; 4 Once::FailInit, Inline; 2 Once::Set; 3 Once::Wait;
            5 Once::Barrier;
        },
        theme! {
            5 Duplex::Write[0, 1, 5, 40]; 4 Duplex::WriteAll[0, 3, 40, 300];
            5 Duplex::Read[0, 1, 5, 40]; 3 Duplex::ReadExact[0, 3, 40]; 1 Duplex::ReadToEnd;
            2 Duplex::Copy; 1 Duplex::CopyBuf; 2 Duplex::Buffered[1, 3, 40];
            2 Duplex::ReadUntil[1, 2, 3]; 1 Duplex::Shutdown; 1 Duplex::DropWriter; 1 Duplex::DropReader;
        },
    ]
}

/// Ways to combine steps, which are self-contained too.
pub fn combinators() -> Vec<Word> {
    theme! {
        1 Flow::Sequence, Inline; 3 Flow::Repeat[2, 3, 40, 130], Inline; 4 Flow::Select, Branches;
        2 Flow::Join[0, 1], Branches; 1 Flow::TryJoin[0, 1, 2], Branches;
        3 Flow::NowOrNever, Inline; 1 Flow::Unconstrained, Inline; 4 Flow::Yield; 1 Flow::SelfWake;
        1 Flow::Pending; 2 Flow::Spend[126, 127, 128, 130]; 2 Flow::CountBudget;
        2 Flow::Defer, Inline; 1 Time::Expired, Inline; 1 Time::Distant, Inline;
    }
}

/// Long enough, in milliseconds, to outrun a time slice or to lose a P.
pub fn delays() -> Vec<Word> {
    theme! { 5 Flow::Compute[1, 14, 25]; 3 Flow::Block[1, 4, 14]; }
}

/// Work that nobody waits for, which a shutdown has to finish.
pub fn left_behind() -> Vec<Word> {
    theme! { 3 Blocking::Detach[0, 0, 2]; 3 Blocking::Save; }
}

pub fn files() -> Vec<Word> {
    theme! {
        5 File::Write[0, 1, 7, 5000]; 4 File::Read[0, 1, 7, 5000]; 4 File::Seek[0, 0, 3, 100];
        1 File::Flush; 1 File::SetLen[0, 5, 200]; 1 File::Metadata;
        1 File::Scan[100, 5000, 70000]; 1 File::Relay[100, 8192, 70000, 600000];
        1 File::Pipeline[2, 5, 40]; 1 File::CancelCopy[1, 3, 5];
    }
}

/// What every program on a paused clock may use.
pub fn tasks() -> Vec<Word> {
    theme! {
        10 Task::Spawn, Apart; 3 Task::Await; 2 Task::Abort; 1 Task::IsFinished;
        4 Time::Sleep[0, 1, 1, 2, 5, 70];
    }
}

/// Themes whose results depend on the order of tasks, which only a paused clock fixes.
pub fn ordered() -> Vec<Vec<Word>> {
    vec![
        theme! {
            6 Time::Sleep[0, 1, 2, 3, 63, 64, 65, 5000]; 3 Time::Reset[0, 1, 2, 5, 70], Inline;
            6 Time::Timeout[0, 1, 2, 5, 70], Inline; 2 Time::Advance[0, 1, 2, 5, 70];
            4 Time::Tick[0, 1, 2];
        },
        theme! {
            10 JoinSet::Spawn, Apart; 6 JoinSet::Next; 2 JoinSet::TryNext; 1 JoinSet::AbortAll;
            1 JoinSet::DetachAll; 1 JoinSet::Shutdown; 1 JoinSet::Drop;
        },
        theme! { 14 Task::SpawnLocal, Apart; },
        theme! { 6 Flow::Unordered, Branches; },
        theme! { 2 Flow::Panic; 4 Flow::Defer, Inline; },
        theme! { 4 Blocking::Call, Apart; },
        theme! {
            6 Pipe::Write[1, 5, 4096]; 6 Pipe::Read[1, 5, 70000]; 1 Pipe::DropWriter;
            1 Pipe::DropReader;
        },
        [left_behind(), theme! { 6 Flow::Defer, Inline; }].concat(),
        files(),
    ]
}

pub fn roots() -> Vec<Word> {
    theme! {
        12 Root::BlockOn, Apart; 6 Root::RunUntil, Apart; 2 Root::AwaitLocalSet;
        2 Root::DropLocalSet; 1 Root::Enter, Apart;
    }
}

pub fn shared() -> Vec<Word> {
    theme! {
        6 Shared::Child, Apart; 2 Shared::Local, Apart; 8 Shared::Beside, Apart;
        2 Shared::Crowd[2, 4], Apart; 2 Shared::Cancel[0, 1, 5], Apart; 2 Shared::Linger, Apart;
        3 Shared::Closure, Apart; 3 Shared::InPlace, Apart; 2 Shared::Nap[0, 1, 3];
        2 Shared::Mutex, Inline; 2 Shared::RwLock[0, 1], Inline; 2 Shared::Semaphore[0, 1], Inline;
        2 Shared::ViaMpsc[1, 5, 300], Apart; 1 Shared::ViaUnbounded[1, 5, 300], Apart;
        1 Shared::ViaBroadcast[1, 5, 300], Apart; 1 Shared::ViaWatch[1, 5, 300], Apart;
        1 Shared::ViaNotify[1, 5, 300], Apart; 1 Shared::ViaDuplex[1, 5, 300], Apart;
        1 Shared::ViaPipe[1, 5, 300], Apart; 1 Shared::ViaThread[1, 5, 300], Apart;
    }
}
