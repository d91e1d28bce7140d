//! Converts a controller's names into names that a model allows.

use foldhash::HashMap;
use tagbridge_core::text::is_invisible;
use tagbridge_model::{id_key, is_tag_name};
use unicode_normalization::UnicodeNormalization;

/// Leaves room in 64 characters for a number that tells equal names apart.
const MAX_NAME_CHARS: usize = 58;

/// The last characters of a name, which are its most specific part.
fn tail(name: &str, most: usize) -> &str {
    name.char_indices().rev().nth(most - 1).map_or(name, |(start, _)| &name[start..])
}

/// `FlowRate`, `Flow rate` and `FLOW_RATE` become `flow_rate`. Empty if there is no Latin letter or digit.
pub fn snake_case(name: &str) -> String {
    if is_tag_name(name) {
        return name.to_owned();
    }
    let unaccented = name.nfkd().filter(|c| !unicode_normalization::char::is_combining_mark(*c));
    let letters: Vec<char> = unaccented.collect::<String>().replace('ß', "ss").chars().collect();
    let mut snake = String::with_capacity(name.len() + 4);
    for (at, c) in letters.iter().enumerate() {
        let before = at.checked_sub(1).map_or(' ', |before| letters[before]);
        let then_lower = |by| letters.get(at + by).is_some_and(char::is_ascii_lowercase);
        // `pH` and `kWh` are words; `PIDOutput` is two.
        let starts_word = c.is_ascii_uppercase()
            && ((before.is_ascii_lowercase() && (at > 1 || (then_lower(1) && then_lower(2))))
                || (before.is_ascii_alphanumeric() && then_lower(1) && then_lower(2)));
        if (starts_word || !c.is_ascii_alphanumeric()) && !snake.is_empty() && !snake.ends_with('_') {
            snake.push('_');
        }
        if c.is_ascii_alphanumeric() {
            snake.push(c.to_ascii_lowercase());
        }
    }
    tail(snake.trim_end_matches('_'), MAX_NAME_CHARS).trim_start_matches('_').to_owned()
}

/// Replaces each kind of white space with a plain space, removes invisible characters, and trims the name.
pub fn clean_name(name: &str) -> String {
    let spaced = name.nfc().map(|c| if c.is_whitespace() { ' ' } else { c });
    spaced.filter(|c| !is_invisible(*c)).collect::<String>().trim().to_owned()
}

/// Cleans the name of an area, line or other place. It also removes the differences that come from typing the name
/// again in each row: full-width letters and digits, and a full stop at its end.
pub fn place_name(name: &str) -> String {
    let narrow = |c: char| match c {
        '０'..='９' | 'Ａ'..='Ｚ' | 'ａ'..='ｚ' => c.nfkc().next().unwrap_or(c),
        _ => c,
    };
    clean_name(name).trim_end_matches(['.', ' ']).chars().map(narrow).collect()
}

pub fn asset_id(name: &str) -> String {
    match tail(&clean_name(name), MAX_NAME_CHARS).trim() {
        "" | "*" => "asset".to_owned(),
        id => id.to_owned(),
    }
}

/// Hands out names that differ by more than letter case.
#[derive(Default)]
pub struct UniqueNames(HashMap<String, u32>);

impl UniqueNames {
    /// Starts with names that are already in use.
    pub fn reserving(names: impl IntoIterator<Item = impl AsRef<str>>) -> UniqueNames {
        UniqueNames(names.into_iter().map(|name| (id_key(name.as_ref()), 1)).collect())
    }

    /// Returns `wanted` if it is free, or else the first free one of `wanted_2`, `wanted_3` and so on.
    pub fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&id_key(&name)) {
            let count = self.0.entry(id_key(wanted)).or_default();
            *count += 1;
            name = format!("{}_{count}", tail(wanted, MAX_NAME_CHARS));
        }
        self.0.insert(id_key(&name), 1);
        name
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_controllers_names_become_what_a_person_would_type() {
        let cases = [
            ("FlowRate", "flow_rate"),
            ("PIDOutput", "pid_output"),
            ("CP-23M9_On/Off", "cp_23m9_on_off"),
            ("pH", "ph"),
            ("Pressões CP", "pressoes_cp"),
            ("rFlow", "r_flow"),
            ("Unit[10]", "unit_10"),
            ("流量", ""),
            ("FLOW", "flow"),
        ];
        for (name, expected) in cases {
            assert_eq!(snake_case(name), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn any_name_and_its_twin_are_allowed_in_a_model(name in "[ -~äß\u{200b}\n流]{0,90}") {
            let (mut tags, mut ids) = (UniqueNames::default(), UniqueNames::default());
            for _ in 0..2 {
                prop_assert!(snake_case(&name).is_empty() || is_tag_name(&tags.take(&snake_case(&name))));
                prop_assert!(tagbridge_model::is_asset_id(&ids.take(&asset_id(&name))));
            }
        }
    }
}
