//! The contents of a Publish response.
//!
//! Value changes are read straight from the bytes, one at a time. This is the hot path, and building a list of
//! the library's DataValues, with a calendar date for each timestamp, would cost more than all the rest.

use opcua::types::type_loader::ByteStringBody;
use opcua::types::{DataValue, EventFieldList, NotificationMessage, ObjectId, StatusCode, Variant};
use tagbridge_core::series::{Status, Time};
use tagbridge_opcua::wire::{Decoded, Decoder, RequestError, time_of, time_of_ticks};

/// One value as a server reports it.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub value: Variant,
    pub status: Status,
    pub source: Option<Time>,
    pub server: Option<Time>,
}

impl From<DataValue> for Update {
    fn from(read: DataValue) -> Update {
        Update {
            status: Status(read.status().bits()),
            source: read.source_timestamp.and_then(time_of),
            server: read.server_timestamp.and_then(time_of),
            value: read.value.unwrap_or_default(),
        }
    }
}

impl Update {
    /// The server's queue ran over, and values before this one were dropped (Part 4, 7.39.1).
    #[inline]
    pub fn follows_overflow(&self) -> bool {
        const INFO_TYPE_AND_OVERFLOW: u32 = 0x0c80;
        self.status.0 & INFO_TYPE_AND_OVERFLOW == 0x0480
    }
}

pub enum Notification<'a> {
    Changes(Changes<'a>),
    Events(Vec<EventFieldList>),
    /// The subscription has ended.
    Ended(StatusCode),
}

pub fn notifications(
    message: &NotificationMessage,
) -> impl Iterator<Item = Result<Notification<'_>, RequestError>> {
    let bodies =
        message.notification_data.iter().flatten().filter_map(|data| data.inner_as::<ByteStringBody>());
    bodies.map(|body| {
        let mut decoder = Decoder::new(body.raw_body().as_ref());
        match body.encoding_id().as_object_id() {
            Ok(ObjectId::DataChangeNotification_Encoding_DefaultBinary) => {
                Ok(Notification::Changes(Changes { left: decoder.i32()?, rest: decoder.rest }))
            }
            Ok(ObjectId::EventNotificationList_Encoding_DefaultBinary) => {
                Ok(Notification::Events(decoder.events()?))
            }
            Ok(ObjectId::StatusChangeNotification_Encoding_DefaultBinary) => {
                Ok(Notification::Ended(decoder.status()?))
            }
            _ => Err(RequestError::malformed("a notification is of an unknown kind")),
        }
    })
}

/// The entries of a DataChangeNotification. Each is the client handle of a monitored item and its new value.
pub struct Changes<'a> {
    rest: &'a [u8],
    left: i32,
}

impl Changes<'_> {
    /// A MonitoredItemNotification: a handle and a DataValue (Part 6, 5.2.2.17).
    #[inline]
    fn change(&mut self) -> Decoded<(u32, Update)> {
        let mut decoder = Decoder::new(self.rest);
        let (handle, mask) = (decoder.u32()?, decoder.byte()?);
        let has = |bit: u8| mask & bit != 0;
        let value = if has(0x01) { decoder.variant()? } else { Variant::Empty };
        let sent = decoder.when(has(0x02), Decoder::u32)?.unwrap_or(0);
        let source = decoder.when(has(0x04), Decoder::i64)?.and_then(time_of_ticks);
        decoder.when(has(0x10), Decoder::fixed::<2>)?;
        let server = decoder.when(has(0x08), Decoder::i64)?.and_then(time_of_ticks);
        decoder.when(has(0x20), Decoder::fixed::<2>)?;
        self.rest = decoder.rest;
        Ok((handle, Update { value, status: Status(decoder.status_of_value(sent)), source, server }))
    }
}

impl Iterator for Changes<'_> {
    /// After an error, nothing more can be read. The error has the handle of the item whose value could not be decoded,
    /// if that much could be read.
    type Item = Result<(u32, Update), Option<u32>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1).filter(|left| *left >= 0)?;
        Some(self.change().map_err(|_| {
            self.left = 0;
            Decoder::new(self.rest).u32().ok()
        }))
    }
}

#[cfg(test)]
mod tests {
    use opcua::types::{
        BinaryEncodable, DataChangeNotification, DateTime, ExtensionObject, MonitoredItemNotification,
    };
    use proptest::option::of;
    use proptest::prelude::*;
    use tagbridge_opcua::wire::{NOT_UTF8, encoding_context};

    use super::*;

    fn data_value() -> impl Strategy<Value = DataValue> {
        let value = prop_oneof![
            any::<i16>().prop_map(Variant::from),
            (-1e9..1e9_f64).prop_map(Variant::from),
            "[a-zä]{0,9}".prop_map(Variant::from),
            prop::collection::vec(any::<u32>(), 1..5).prop_map(Variant::from),
        ];
        let stamp = || of((0..1_i64 << 60).prop_map(DateTime::from));
        (
            of(value),
            of(any::<u32>().prop_map(|bits| StatusCode::from(bits & !NOT_UTF8))),
            stamp(),
            stamp(),
            of(any::<u16>()),
            of(any::<u16>()),
        )
            .prop_map(
                |(value, status, source_timestamp, server_timestamp, source_fine, server_fine)| DataValue {
                    value,
                    status,
                    source_timestamp,
                    server_timestamp,
                    source_picoseconds: source_timestamp.and(source_fine),
                    server_picoseconds: server_timestamp.and(server_fine),
                },
            )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn changes_read_back_as_the_library_wrote_them(sent in prop::collection::vec((any::<u32>(), data_value()), 0..6)) {
            let item = |(client_handle, value)| MonitoredItemNotification { client_handle, value };
            let monitored_items = Some(sent.iter().cloned().map(item).collect());
            let bytes = DataChangeNotification { monitored_items, diagnostic_infos: None }.encode_to_vec(&encoding_context());
            let body = ByteStringBody::new(bytes.into(), ObjectId::DataChangeNotification_Encoding_DefaultBinary.into());
            let message = NotificationMessage { notification_data: Some(vec![ExtensionObject::new(body)]), ..Default::default() };
            let Some(Ok(Notification::Changes(changes))) = notifications(&message).next() else { panic!("no changes") };
            let expected: Vec<_> = sent.into_iter().map(|(handle, value)| Ok((handle, Update::from(value)))).collect();
            prop_assert_eq!(changes.collect::<Vec<_>>(), expected);
        }

        #[test]
        fn noise_ends_in_a_fault(noise in prop::collection::vec(any::<u8>(), 0..200)) {
            let mut changes = Changes { rest: &noise, left: i32::MAX };
            prop_assert!(changes.any(|change| change.is_err()));
            prop_assert!(changes.next().is_none(), "the entries end at the first error");
        }
    }
}
