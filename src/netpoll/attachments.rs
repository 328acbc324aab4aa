//! One value of each type for each runtime, kept until the runtime shuts down.

use std::any::Any;
use std::io;
use std::sync::Arc;

use super::shutdown_error;
use crate::primitive::{Mutex, MutexGuard};

/// Each type has a lock of its own, so that making one value may ask for another.
type Place<T> = Mutex<Option<Arc<T>>>;

type AnyPlace = Arc<dyn Any + Send + Sync>;

/// The list is `None` once it has been released.
pub(super) struct Attachments(Mutex<Option<Vec<AnyPlace>>>);

impl Default for Attachments {
    fn default() -> Self {
        Attachments(Mutex::new(Some(Vec::new())))
    }
}

impl Attachments {
    pub(super) fn get_or_make<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<Arc<T>> {
        let place: Arc<Place<T>> = self.place()?;
        let mut value: MutexGuard<'_, Option<Arc<T>>> = place.lock();
        match &*value {
            Some(made) => Ok(made.clone()),
            None => Ok(value.insert(Arc::new(make()?)).clone()),
        }
    }

    fn place<T: Any + Send + Sync>(&self) -> io::Result<Arc<Place<T>>> {
        let mut list: MutexGuard<'_, Option<Vec<AnyPlace>>> = self.0.lock();
        let places: &mut Vec<AnyPlace> = list.as_mut().ok_or_else(shutdown_error)?;
        Ok(places
            .iter()
            .find_map(|place| place.clone().downcast().ok())
            .unwrap_or_else(|| {
                let place: Arc<Place<T>> = Arc::new(Mutex::new(None));
                places.push(place.clone());
                place
            }))
    }

    pub(super) fn release(&self) {
        let places: Option<Vec<AnyPlace>> = self.0.lock().take();
        drop(places);
    }
}
