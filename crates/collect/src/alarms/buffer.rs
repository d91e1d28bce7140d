//! Holds events between the Publish loop and the alarm writer, and tracks the periods in which none was missed.

use opcua::types::EventFieldList;
use tagbridge_core::clock::ClockStep;
use tagbridge_core::series::{GapReason, Time, Window};
use tagbridge_history::alarms::Span;

use super::fields::{EventKind, ReceivedEvent};

/// Events beyond this many are dropped, and their time becomes an `overflow` gap.
const MAX_WAITING: usize = 20_000;

#[derive(Default)]
pub struct EventBuffer {
    received: BufferedEvents,
    /// Some events since the end of `received.listening` were lost.
    overflowed: bool,
    last_reason: Option<GapReason>,
    /// The server has reported that the properties of some nodes have changed.
    pub semantics_changed: bool,
    /// The server has reported a change of its address space.
    pub model_changed: bool,
}

#[derive(Default)]
pub struct BufferedEvents {
    pub events: Vec<ReceivedEvent>,
    /// The periods of listening that have ended, each with the reason.
    pub ended: Vec<Span>,
    /// The present period, up to the time for which all events have arrived.
    pub listening: Option<Window>,
    /// Steps of the clock that apply to what is already stored. The times above already allow for them.
    pub clock_steps: Vec<ClockStep>,
}

impl EventBuffer {
    pub fn listen(&mut self, now: Time) {
        (self.received.listening, self.overflowed, self.last_reason) =
            (Some(Window::new(now, now)), false, None);
    }

    pub fn listening(&self) -> Option<Window> {
        self.received.listening
    }

    /// Ends the present period of listening, with the reason for the gap that follows. If a gap is already under way,
    /// it has this reason from `now` on.
    pub fn interrupt(&mut self, now: Time, reason: GapReason) {
        let listened = self.received.listening.take();
        if self.last_reason.replace(reason) != Some(reason) {
            self.received.ended.push((listened.unwrap_or(Window::new(now, now)), Some(reason)));
        }
    }

    /// Corrects what is waiting for a step of the clock, and has the writer do the same to what is stored.
    pub fn follow_clock_step(&mut self, step: ClockStep) {
        let BufferedEvents { events, ended, clock_steps, .. } = &mut self.received;
        events.iter_mut().for_each(|it| it.event.time = step.corrected(it.event.time));
        let corrected =
            |&(window, reason): &Span| step.corrected_parts(window).map(move |part| (part, reason));
        *ended = ended.iter().flat_map(corrected).collect();
        clock_steps.extend(step.wrong_since.map(|_| step));
    }

    pub fn overflow(&mut self) {
        self.overflowed = true;
    }

    /// The server has sent all that it has from before `time`.
    pub fn complete_until(&mut self, time: Time) {
        let Some(listening) = self.received.listening else { return };
        let time = time.max(listening.end().plus_millis(1));
        if self.overflowed {
            self.interrupt(time, GapReason::Overflow);
            self.listen(time);
        } else {
            self.received.listening = Some(Window::new(listening.start(), time));
        }
    }

    pub fn receive(&mut self, events: Vec<EventFieldList>, receipt: Time, correction: i64) {
        for fields in events.into_iter().filter_map(|event| event.event_fields) {
            match EventKind::of(&fields) {
                EventKind::SemanticChange => self.semantics_changed = true,
                EventKind::ModelChange => self.model_changed = true,
                EventKind::Plant if self.received.events.len() < MAX_WAITING => {
                    self.received.events.extend(ReceivedEvent::from_fields(
                        fields,
                        Some(receipt),
                        correction,
                    ));
                }
                EventKind::Plant | EventKind::QueueOverflow => self.overflowed = true,
                EventKind::Server => {}
            }
        }
    }

    pub fn take(&mut self) -> BufferedEvents {
        let emptied = BufferedEvents { listening: self.received.listening, ..BufferedEvents::default() };
        std::mem::replace(&mut self.received, emptied)
    }
}
