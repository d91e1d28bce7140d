use opcua::types as ua;
use proptest::prelude::*;

use super::*;
use crate::security::CertifiedKey;

const LIMITS: SendLimits = SendLimits { chunk_bytes: 8192, message_bytes: 1 << 20, chunks: 100 };

#[test]
#[allow(clippy::disallowed_types, reason = "this proves that they cannot be sent")]
fn a_request_that_changes_the_plant_never_becomes_bytes() {
    let changing: [RequestMessage; 7] = [
        ua::WriteRequest::default().into(),
        ua::CallRequest::default().into(),
        ua::HistoryUpdateRequest::default().into(),
        ua::AddNodesRequest::default().into(),
        ua::DeleteNodesRequest::default().into(),
        ua::AddReferencesRequest::default().into(),
        ua::DeleteReferencesRequest::default().into(),
    ];
    let (mut codec, mut out) = (ChunkCodec::new(None, LIMITS), BytesMut::new());
    for request in changing {
        assert_eq!(
            codec.encode(1, &request, &mut out),
            Err(RequestError::Refused(StatusCode::BadRequestNotAllowed))
        );
    }
    assert!(out.is_empty());
    codec.encode(1, &ua::ReadRequest::default().into(), &mut out).unwrap();
    assert!(out.starts_with(b"MSGF"));
}

#[test]
fn chunk_numbers_may_wrap_but_never_repeat_or_skip_when_signed() {
    assert!(is_next(None, 51, true) && is_next(Some(7), 8, true) && is_next(Some(u32::MAX - 9), 1, true));
    assert!(!is_next(Some(7), 7, false) && !is_next(Some(7), 9, true) && is_next(Some(7), 9, false));
}

/// Its own certificate is also the server's, so it can decode what it has encoded.
fn secured() -> ChunkCodec {
    static OWN: std::sync::LazyLock<CertifiedKey> = std::sync::LazyLock::new(CertifiedKey::for_test);
    let der = OWN.certificate.der.to_vec();
    let security = ChannelSecurity {
        policy: Policy::Basic256Sha256,
        mode: MessageSecurityMode::SignAndEncrypt,
        our_chain: der.clone(),
        our_key: OWN.key.clone(),
        server_key: PublicKey::of_certificate(&der).unwrap(),
        server_certificate: der,
    };
    let mut codec = ChunkCodec::new(Some(security), LIMITS);
    let server_nonce = codec.new_nonce().unwrap();
    codec.use_token(&OpenSecureChannelResponse { server_nonce, ..Default::default() }).unwrap();
    codec
}

#[test]
fn a_long_request_is_split_into_chunks_within_the_limit_and_none_can_be_altered() {
    let request =
        ua::ReadRequest { nodes_to_read: Some(vec![Default::default(); 1000]), ..Default::default() };
    let (mut codec, mut out, mut body) = (secured(), BytesMut::new(), Vec::new());
    codec.encode(7, &request.clone().into(), &mut out).unwrap();
    while !out.is_empty() {
        let frame = out.split_to(Decoder::new(&out[4..]).u32().unwrap() as usize);
        let mut altered = frame.clone();
        altered[frame.len() / 2] ^= 1;
        assert!(frame.len() <= LIMITS.chunk_bytes && codec.decode(altered).is_err());
        let chunk = codec.decode(frame).unwrap();
        assert_eq!((chunk.request_id, chunk.chunk_type == b'F'), (7, out.is_empty()));
        body.extend(chunk.body);
    }
    assert!(body.len() > LIMITS.chunk_bytes && body.ends_with(&request.encode_to_vec(&encoding_context())));
}

#[test]
fn an_unsigned_chunk_is_refused_on_a_secured_channel() {
    let mut plain = BytesMut::new();
    ChunkCodec::new(None, LIMITS)
        .encode(1, &ua::OpenSecureChannelRequest::default().into(), &mut plain)
        .unwrap();
    assert!(ChunkCodec::new(None, LIMITS).decode(plain.clone()).is_ok());
    assert!(secured().decode(plain).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn no_noise_passes_for_a_signed_chunk(opening: bool, rest in prop::collection::vec(any::<u8>(), 4..90)) {
        let length = (8 + rest.len() as u32).to_le_bytes();
        let frame = [if opening { b"OPNF" } else { b"MSGF" }, &length, &rest[..]].concat();
        prop_assert!(secured().decode(frame[..].into()).is_err());
    }
}
