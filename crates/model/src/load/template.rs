//! A node id with `{placeholders}` in it.

/// OPC UA allows 4,096 characters in an identifier; the rest is room for a namespace.
const MAX_NODE_BYTES: usize = 8192;

#[derive(Debug, PartialEq)]
pub enum FillError<'a> {
    Missing(Vec<&'a str>),
    LoneBrace(char),
    TooLong,
}

/// Replaces each `{name}` with what `var` gives for it. `{{` and `}}` stand for literal braces. A variable's value is
/// not searched for further placeholders.
pub fn fill<'a, 'v>(
    template: &'a str,
    var: impl Fn(&str) -> Option<&'v str>,
) -> Result<String, FillError<'a>> {
    let (mut filled, mut missing, mut rest) =
        (String::with_capacity(template.len() + 32), Vec::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = (char::from(rest.as_bytes()[at]), &rest[at + 1..]);
        filled.push_str(&rest[..at]);
        if let Some(after) = after.strip_prefix(brace) {
            filled.push(brace);
            rest = after;
            continue;
        }
        let closed = after.split_once('}').filter(|(name, _)| brace == '{' && !name.contains('{'));
        let (name, after) = closed.ok_or(FillError::LoneBrace(brace))?;
        match var(name.trim()) {
            Some(value) if filled.len() + value.len() > MAX_NODE_BYTES => return Err(FillError::TooLong),
            Some(value) => filled.push_str(value),
            None => missing.push(name.trim()),
        }
        rest = after;
    }
    filled.push_str(rest);
    if missing.is_empty() { Ok(filled) } else { Err(FillError::Missing(missing)) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn var(name: &str) -> Option<&'static str> {
        (name == "a").then_some("{b}")
    }

    #[test]
    fn a_value_is_not_filled_again_and_every_missing_name_is_given() {
        assert_eq!(fill("{{{a}}}.{ a }", var).unwrap(), "{{b}}.{b}");
        assert_eq!(fill("{x}{a}{y}", var), Err(FillError::Missing(vec!["x", "y"])));
        assert_eq!(fill("{a", var), Err(FillError::LoneBrace('{')));
        assert_eq!(fill("a}b}", var), Err(FillError::LoneBrace('}')));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn doubling_its_braces_keeps_any_text(text in "[{}aä]{0,12}") {
            prop_assert_eq!(fill(&text.replace('{', "{{").replace('}', "}}"), var).unwrap(), text);
        }
    }
}
