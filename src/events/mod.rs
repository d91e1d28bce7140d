//! What happened in the plant, as a stream that agents follow.
