//! Follows a subscription's sequence numbers, which start at 1 and skip 0 when they wrap.

/// This is more messages than a server keeps for Republish.
const MAX_TO_RECOVER: u32 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Sequence {
    next: u32,
}

#[derive(Debug, PartialEq)]
pub enum MessageOrder {
    Expected,
    /// This message has already been received.
    Repeated,
    /// The messages with these numbers came before this one, and did not arrive.
    After(Vec<u32>),
    /// So many are missing that Republish is not tried.
    AfterMany,
}

fn successor(number: u32) -> u32 {
    number.checked_add(1).unwrap_or(1)
}

impl Sequence {
    pub const NEW: Sequence = Sequence { next: 1 };

    pub fn was_received(self, number: u32) -> bool {
        (number.wrapping_sub(self.next) as i32) < 0
    }

    /// A keep-alive carries the number of the next message, and does not use it up.
    pub fn receive(&mut self, number: u32, is_keep_alive: bool) -> MessageOrder {
        if self.was_received(number) {
            return if is_keep_alive { MessageOrder::Expected } else { MessageOrder::Repeated };
        }
        let missing = std::iter::successors(Some(self.next), |number| Some(successor(*number)));
        let order = match number.wrapping_sub(self.next) {
            0 => MessageOrder::Expected,
            1..=MAX_TO_RECOVER if number != 0 => {
                MessageOrder::After(missing.take_while(|lost| *lost != number).collect())
            }
            _ => MessageOrder::AfterMany,
        };
        self.next = if is_keep_alive { number.max(1) } else { successor(number) };
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keep_alive_reveals_a_lost_last_message() {
        let mut sequence = Sequence::NEW;
        assert_eq!(
            [sequence.receive(1, true), sequence.receive(1, false)],
            [MessageOrder::Expected, MessageOrder::Expected]
        );
        assert_eq!(sequence.receive(4, true), MessageOrder::After(vec![2, 3]));
        assert_eq!(
            [sequence.receive(3, false), sequence.receive(4, false)],
            [MessageOrder::Repeated, MessageOrder::Expected]
        );
        assert_eq!(sequence.receive(1000, false), MessageOrder::AfterMany);
    }

    #[test]
    fn numbers_wrap_past_zero() {
        let mut sequence = Sequence { next: u32::MAX };
        assert_eq!(sequence.receive(2, false), MessageOrder::After(vec![u32::MAX, 1]));
        assert_eq!(sequence.receive(u32::MAX, false), MessageOrder::Repeated);
    }
}
