//! The ring, `run_next` and the global queue: each item comes out once, and whole.

use std::sync::Arc;

use loom::thread;

use super::{Item, assert_each_taken_once, item, model, read, spawn_with};
use crate::sched::p::run_queue::{Owner, RunQueue};
use crate::sched::shared::global_queue::GlobalQueue;
use crate::sched::tuning::RING_SIZE;

/// Returns what has overflowed.
fn push(owner: &mut Owner<Item>, numbers: impl Iterator<Item = usize>) -> Vec<usize> {
    read(numbers.filter_map(|n| owner.push(item(n))).flatten())
}

fn filled(count: usize) -> Owner<Item> {
    let mut owner = Owner::new();
    assert_eq!(push(&mut owner, 0..count), []);
    owner
}

fn steal(victim: &Arc<RunQueue<Item>>) -> Vec<usize> {
    let mut thief = Owner::new();
    let count = thief.steal_half(victim);
    let loot = read(thief.queue().drain());
    assert!(loot.len() == count && loot.is_sorted());
    loot
}

#[test]
fn an_owner_and_a_thief_never_take_the_same_item() {
    model(3, || {
        let mut owner = Owner::new();
        let thief = spawn_with(owner.queue(), steal);
        push(&mut owner, 0..3);
        let own = read(owner.queue().drain());
        assert!(own.is_sorted());
        assert_each_taken_once(3, [own, thief.join().unwrap()]);
    });
}

#[test]
fn a_ring_that_overflows_and_wraps_under_a_thief_loses_nothing() {
    model(3, || {
        let mut owner = filled(RING_SIZE);
        let thief = spawn_with(owner.queue(), steal);
        let overflow = push(&mut owner, RING_SIZE..RING_SIZE + 3);
        let loot = thief.join().unwrap();
        let left = read(owner.queue().drain());
        assert!(left.is_sorted() && overflow.iter().all(|&n| n >= RING_SIZE / 2));
        assert_each_taken_once(RING_SIZE + 3, [overflow, loot, left]);
    });
}

#[test]
fn two_thieves_and_the_owner_share_out_a_ring() {
    model(2, || {
        let owner = filled(3);
        let thieves = [(); 2].map(|()| spawn_with(owner.queue(), steal));
        let own = read(owner.queue().pop());
        let [first, second] = thieves.map(|thief| thief.join().unwrap());
        assert_each_taken_once(3, [own, first, second, read(owner.queue().drain())]);
    });
}

#[test]
fn loot_can_be_stolen_again_and_never_overfills_a_ring() {
    model(3, || {
        let (mut thief, mut victim) = (filled(RING_SIZE - 1), Owner::new());
        push(&mut victim, RING_SIZE - 1..RING_SIZE + 2);
        let second = spawn_with(thief.queue(), |queue| read(queue.drain()));
        assert!(thief.steal_half(victim.queue()) > 0);
        let taken = second.join().unwrap();
        let [own, left] = [thief, victim].map(|owner| read(owner.queue().drain()));
        assert_each_taken_once(RING_SIZE + 2, [taken, own, left]);
    });
}

#[test]
fn run_next_goes_to_the_owner_or_to_a_thief() {
    model(4, || {
        let mut owner = Owner::new();
        let thief = spawn_with(owner.queue(), |queue| read(queue.take_next()));
        let displaced = read((0..2).filter_map(|n| owner.replace_next(item(n))));
        let own = read(owner.queue().take_next());
        assert_each_taken_once(2, [displaced, own, thief.join().unwrap()]);
    });
}

#[test]
fn the_overflow_is_never_taken_for_empty_nor_an_item_taken_twice() {
    model(3, || {
        let global = Arc::new(GlobalQueue::new());
        global.push_overflow(vec![item(0)]);
        let pusher = thread::spawn({
            let global = global.clone();
            move || global.push_overflow((1..3).map(item))
        });
        let early = read(global.take_overflow(2));
        pusher.join().unwrap();
        assert_eq!(global.len(), 3 - early.len());
        assert_each_taken_once(3, [early, read(global.take_overflow(3))]);
    });
}
