//! A tag's node or path, with the variables of its asset and of those above it filled in.

use super::At;
use super::assets::PlacedAsset;
use super::declared::Vars;
use super::merged::{MergedTag, SourceText};
use super::template::{FillError, fill};
use crate::toml_file::Problems;
use crate::{Address, id_key};

/// All addresses together may take this many bytes once filled in, plus `BYTES_PER_TAG` for each tag. A few kilobytes
/// of variables and types could otherwise expand into gigabytes.
const BASE_BYTES: usize = 16 << 20;
const BYTES_PER_TAG: usize = 256;

/// How many more bytes of filled-in addresses the model may have. `None` once it has too many.
pub struct SizeBudget(Option<usize>);

impl Default for SizeBudget {
    fn default() -> SizeBudget {
        SizeBudget(Some(BASE_BYTES))
    }
}

impl SizeBudget {
    pub fn is_exceeded(&self) -> bool {
        self.0.is_none()
    }
}

/// Fills in the placeholders of a tag's `node` or `path`, and parses the result. `position` is that of the tag's asset
/// in `placed`. Returns `None` for a calculated tag, and after reporting an error.
pub fn resolve(
    merged: &MergedTag,
    position: usize,
    placed: &[PlacedAsset<'_>],
    global: &Vars,
    budget: &mut SizeBudget,
    problems: &mut Problems,
) -> Option<Address> {
    let bytes_left = budget.0? + BYTES_PER_TAG;
    let At { value: source, place } = merged.source.as_ref()?;
    let (key, template) = match source {
        SourceText::Node(template) => ("node", template),
        SourceText::Path(template) => ("path", template),
        SourceText::Formula(_) | SourceText::Invalid => return None,
    };
    let parse = |text: &str| match source {
        SourceText::Path(_) => text.parse().map(Address::Path).map_err(|cause| {
            ("a path", cause, "write browse names from the Objects folder, like \"Plant/Skid1/Flow\"")
        }),
        _ => text.parse().map(Address::Node).map_err(|cause| {
            (
                "a node id",
                cause,
                "copy it from the server, like 'nsu=urn:example:plc;s=Line2.Flow' or 'ns=2;i=1001'",
            )
        }),
    };
    let upward = std::iter::successors(Some(&placed[position]), |below| Some(&placed[below.parent?]));
    let scopes = upward.map(|placed| &placed.asset.vars).chain([global]);
    let var = |name: &str| {
        let key = id_key(name);
        scopes.clone().find_map(|vars| vars.get(&key)).map(|var| var.value.1.as_str())
    };
    let PlacedAsset { asset, orphaned, .. } = placed[position];
    let tag = &merged.spec.name;
    let filled = fill(template, var);
    budget.0 = bytes_left.checked_sub(filled.as_ref().map_or(template.len(), String::len));
    if budget.is_exceeded() {
        problems.error(
            place,
            format_args!(
                "the model's nodes and paths average over {BYTES_PER_TAG} bytes each once filled in"
            ),
            format_args!("shorten the {key} of `{tag}`, or the variables in it"),
        );
        return None;
    }
    match filled.map(|text| (parse(&text), text)) {
        Ok((Ok(address), text)) => {
            if !text.is_ascii() && text.contains(tagbridge_core::text::CURLY_QUOTES) {
                let message = format_args!("the {key} of `{tag}` has curly quotes");
                problems.warning(place, message, "make them straight, unless the server has them too");
            }
            return Some(match (address, &asset.path) {
                (Address::Path(path), Some(start)) if !text.starts_with('/') => {
                    Address::Path(start.join(&path))
                }
                (address, _) => address,
            });
        }
        Ok((Err((expected, cause, remedy)), text)) => problems.error(
            place,
            format_args!(
                "the {key} of `{tag}`, {}, is not {expected}: {cause}",
                tagbridge_core::text::shortened(&text, 120)
            ),
            remedy,
        ),
        Err(FillError::Missing(names)) => {
            for name in names.into_iter().filter(|_| !orphaned) {
                let remedy = std::fmt::from_fn(|f| {
                    let known = scopes.clone().flat_map(|vars| vars.values()).map(|var| var.value.0.as_str());
                    match tagbridge_core::text::closest_match(name, known.take(1000)) {
                        Some(meant) => write!(f, "did you mean {{{meant}}}?"),
                        None => write!(
                            f,
                            "add vars = {{ {name} = \"…\" }} to {}; a literal brace is doubled",
                            asset.id
                        ),
                    }
                });
                let (id, at_asset) = (&asset.id, &asset.place);
                problems.error(
                    place,
                    format_args!(
                        "unfilled placeholder {{{name}}} in the {key} of `{tag}`, for {id} at {at_asset}"
                    ),
                    remedy,
                );
            }
        }
        Err(FillError::LoneBrace(brace)) => problems.error(
            place,
            format_args!("the {key} of `{tag}` has a lone `{brace}`"),
            "write a placeholder as {name}, and double a literal brace",
        ),
        Err(FillError::TooLong) => {
            problems.error(
                place,
                format_args!("the {key} of `{tag}` is too long once filled in"),
                "shorten its variables",
            );
        }
    }
    None
}
