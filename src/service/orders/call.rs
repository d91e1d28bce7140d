//! Orders.

use super::Orders;

pub(super) fn register(_: &mut Orders) {}
