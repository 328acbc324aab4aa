//! The services that are one edit smaller than a given one.

use std::time::Duration;

use crate::service::{Feed, Handling, Resource, Service, Stage, ms};

/// The boldest edits come first, since trying one takes seconds.
pub fn edits(service: &Service) -> Vec<Service> {
    let mut edits = Vec::new();
    let mut edit = |change: &dyn Fn(&mut Service)| {
        let mut copy = service.clone();
        change(&mut copy);
        drop_unused_actors(&mut copy);
        if copy != *service && is_sensible(&copy) && !edits.contains(&copy) {
            edits.push(copy);
        }
    };
    edit(&|_| {});
    for index in 0..service.sources.len() {
        edit(&|it| it.sources = vec![service.sources[index].clone()]);
    }
    for index in 0..service.sources.len() {
        edit(&|it| drop(it.sources.remove(index)));
    }
    if !service.changes.is_empty() {
        edit(&drop_first_phase);
    }
    for (index, source) in service.sources.iter().enumerate() {
        for stages in edits_of_stages(&source.stages) {
            edit(&|it| it.sources[index].stages = stages.clone());
        }
        if let Some(feed) = without_child(source.feed) {
            edit(&|it| it.sources[index].feed = feed);
        }
    }
    for (index, actor) in service.actors.iter().enumerate() {
        for stages in edits_of_stages(&actor.stages) {
            edit(&|it| it.actors[index].stages = stages.clone());
        }
    }
    edits
}

/// It has work, and no loop that would keep its worker for good.
fn is_sensible(service: &Service) -> bool {
    let waits = |stage: &Stage| matches!(stage, Stage::Yield | Stage::Hold(Resource::Mutex, _));
    let mut loops = service.sources.iter().filter(|it| it.feed == Feed::Loops);
    !service.sources.is_empty() && loops.all(|source| source.stages.iter().any(waits))
}

fn drop_unused_actors(service: &mut Service) {
    while let Some(last) = service.actors.len().checked_sub(1) {
        if service.uses(|stage| [Stage::Tell(last), Stage::Ask(last)].contains(stage)) {
            break;
        }
        service.actors.pop();
    }
}

fn drop_first_phase(service: &mut Service) {
    let first = service.changes.remove(0);
    for change in &mut service.changes {
        *change -= first;
    }
    for source in &mut service.sources {
        source.amounts.remove(0);
    }
    service.backend.outage = false;
}

fn without_child(feed: Feed) -> Option<Feed> {
    match feed {
        Feed::Open(entrance, Handling::Child) => Some(Feed::Open(entrance, Handling::Task)),
        Feed::Closed(entrance, Handling::Child) => Some(Feed::Closed(entrance, Handling::Task)),
        Feed::Burst(entrance, Handling::Child) => Some(Feed::Burst(entrance, Handling::Task)),
        _ => None,
    }
}

fn edits_of_stages(stages: &[Stage]) -> Vec<Vec<Stage>> {
    const NOT_WORTH_A_RUN: Duration = ms(1);
    let replace = |at: usize, with: &[Stage]| [&stages[..at], with, &stages[at + 1..]].concat();
    let mut edits = Vec::new();
    for (at, stage) in stages.iter().enumerate() {
        match stage {
            Stage::Compute(time) if at == 0 && *time < NOT_WORTH_A_RUN => {}
            // A loop needs its last await.
            Stage::Yield if at + 1 == stages.len() => {}
            _ if stage.body().is_empty() => edits.push(replace(at, &[])),
            _ => edits.extend([replace(at, &[]), replace(at, stage.body())]),
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate;

    #[test]
    fn only_the_source_that_matters_is_left() {
        let calls = |service: &Service| {
            let mut stages = service.sources.iter().flat_map(|source| &source.stages);
            stages.any(|stage| *stage == Stage::Call)
        };
        for mut service in (0..).map(generate::service).filter(calls).take(20) {
            while let Some(smaller) = edits(&service).into_iter().find(calls) {
                service = smaller;
            }
            assert!(service.changes.is_empty() && service.actors.is_empty());
            assert!(matches!(&service.sources[..], [only] if only.stages.len() <= 3));
        }
    }
}
