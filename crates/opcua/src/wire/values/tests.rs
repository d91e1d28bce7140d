use opcua::types::{BinaryEncodable, Range};
use proptest::prelude::*;

use super::*;
use crate::wire::encoding_context;

/// Decodes a DataValue that holds `variant`, and checks that the byte after it is the next to be read.
fn read(variant: &[u8]) -> (Variant, u32) {
    let bytes = [&[0x01], variant, &[0xee]].concat();
    let mut decoder = Decoder::new(&bytes);
    let read = decoder.data_value().unwrap();
    assert_eq!(decoder.rest, [0xee]);
    (read.value.clone().unwrap(), read.status().bits())
}

#[test]
fn text_ends_at_a_nul_and_is_read_as_windows_1252_only_if_it_is_not_utf8() {
    assert_eq!(read(b"\x0c\x04\0\0\0K\xe4se"), ("Käse".into(), NOT_UTF8));
    assert_eq!(read(b"\x0c\x05\0\0\0K\xc3\xa4\0\xff"), ("Kä".into(), 0));
}

#[test]
fn a_flawed_array_is_read_to_its_end() {
    let (empty, status) = read(b"\xc6\0\0\0\0\x02\0\0\0\0\0\0\0\x03\0\0\0");
    assert!(matches!(empty, Variant::Array(array) if array.values.is_empty()) && status == 0);

    let wrong_dimensions = b"\xc3\x01\0\0\0\x07\x02\0\0\0\x02\0\0\0\x03\0\0\0";
    assert_eq!(read(wrong_dimensions), (Variant::Empty, StatusCode::BadDecodingError.bits()));

    let length = MAX_ARRAY_LENGTH + 1;
    let oversized = [&[0x83], &(length as u32).to_le_bytes()[..], &vec![0; length]].concat();
    assert_eq!(read(&oversized), (Variant::Empty, StatusCode::BadEncodingLimitsExceeded.bits()));
}

#[test]
fn a_length_past_the_end_and_endless_nesting_are_refused() {
    for bytes in [&b"\x0c\0\0\0\x01"[..], b"\x8b\0\0\x01\0", b"\x16\0\x07\x01\0\0\0\x7f", &[24; 1000]] {
        assert_eq!(Decoder::new(bytes).variant(), Err(Undecodable));
    }
}

fn variant() -> impl Strategy<Value = Variant> {
    let text = || "[a-zä ]{1,9}";
    let node_id = prop_oneof![
        (0..300_u16, 0..70_000_u32).prop_map(|(namespace, number)| NodeId::new(namespace, number)),
        text().prop_map(|text| NodeId::new(2, text)),
        any::<[u8; 16]>().prop_map(|bytes| NodeId::new(2, Guid::from_bytes(bytes))),
    ];
    prop_oneof![
        any::<bool>().prop_map(Variant::from),
        any::<i8>().prop_map(Variant::from),
        any::<u16>().prop_map(Variant::from),
        any::<i64>().prop_map(Variant::from),
        (-1e9..1e9_f32).prop_map(Variant::from),
        (0..1_i64 << 60).prop_map(|ticks| DateTime::from(ticks).into()),
        text().prop_map(|text| LocalizedText::new("de", &text).into()),
        text().prop_map(|text| QualifiedName::new(3, text).into()),
        node_id.prop_map(Variant::from),
        (0.0..9.0).prop_map(|high| opcua::types::ExtensionObject::new(Range { low: 0.0, high }).into()),
        prop::collection::vec(text(), 1..5).prop_map(Variant::from),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn values_read_back_as_the_library_wrote_them(sent in variant()) {
        prop_assert_eq!(read(&sent.encode_to_vec(&encoding_context())), (sent, 0));
    }
}
