//! Reads XML within limits on depth and size, either whole or one child of the root at a time.

use anyhow::{Context, Result, anyhow, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

const MAX_DEPTH: usize = 64;
/// The most elements that one child of the root may contain.
const MAX_ELEMENTS: usize = 1_000_000;

/// An XML element. The names of elements and attributes are stored without their namespace prefix.
#[derive(Debug, Default)]
pub struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

impl Element {
    fn opened(start: &BytesStart) -> Result<Element> {
        let mut element = Element { name: start.local_name().as_ref().to_owned(), ..Element::default() };
        for attribute in start.attributes().with_checks(false) {
            let attribute = attribute?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
            element.attributes.push((attribute.key.local_name().as_ref().to_owned(), value.into_owned()));
        }
        Ok(element)
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Element> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The elements in a list such as `<Tags>`.
    pub fn grandchildren<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a Element> {
        self.named(list).flat_map(|list| &list.children)
    }

    /// The first element of that name, at any depth.
    pub fn find(&self, name: &str) -> Option<&Element> {
        self.child(name).or_else(|| self.children.iter().find_map(|child| child.find(name)))
    }

    /// Its text, or that of the `Text` within a localized one.
    pub fn content(&self) -> &str {
        self.child("Text").unwrap_or(self).text.trim()
    }
}

pub fn root_name(text: &str) -> Option<String> {
    let mut reader = Reader::from_str(text);
    loop {
        match reader.read_event().ok()? {
            Event::Start(start) | Event::Empty(start) => return Some(start.local_name().as_ref().to_owned()),
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// The whole document, without the elements that are named in `skipped`.
pub fn document(text: &str, root: &str, skipped: &[&str]) -> Result<Element> {
    let mut children = Vec::new();
    let root = read(text, root, skipped, |child| {
        children.push(child);
        Ok(())
    })?;
    Ok(Element { children, ..root })
}

/// Calls `visit` with each child of the root, which must be named `root`.
pub fn children(text: &str, root: &str, visit: impl FnMut(Element) -> Result<()>) -> Result<()> {
    read(text, root, &[], visit).map(drop)
}

/// Returns the root without its children.
fn read(
    text: &str,
    root: &str,
    skipped: &[&str],
    mut visit: impl FnMut(Element) -> Result<()>,
) -> Result<Element> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut elements) = (Vec::<Element>::new(), 0);
    let mut step = |reader: &mut Reader<&[u8]>| -> Result<Option<Element>> {
        let mut append =
            |text: &str| open.last_mut().into_iter().for_each(|element| element.text.push_str(text));
        match reader.read_event()? {
            Event::Start(start) if skipped.contains(&start.local_name().as_ref()) => {
                reader.read_to_end(start.name())?;
            }
            Event::Start(start) => {
                let element = Element::opened(&start)?;
                ensure!(
                    !open.is_empty() || element.name == root,
                    "it is XML, but its root is {} and not {root}",
                    element.name
                );
                ensure!(open.len() < MAX_DEPTH, "it nests deeper than the limit of {MAX_DEPTH} levels");
                elements = if open.len() <= 1 { 0 } else { elements + 1 };
                ensure!(
                    elements <= MAX_ELEMENTS,
                    "one node has more than the limit of {MAX_ELEMENTS} elements"
                );
                open.push(element);
            }
            Event::End(_) => match (open.pop(), open.as_mut_slice()) {
                (Some(element), [_root]) => visit(element)?,
                (Some(element), [.., parent]) => parent.children.push(element),
                (root, _) => return Ok(root),
            },
            Event::Text(text) => append(&text.xml10_content()),
            Event::CData(text) => append(&text.xml10_content()),
            Event::GeneralRef(name) => match name.resolve_char_ref()? {
                Some(c) => append(c.encode_utf8(&mut [0; 4])),
                None => append(
                    quick_xml::escape::resolve_predefined_entity(&name)
                        .context("it has an unknown &entity;")?,
                ),
            },
            Event::DocType(_) => bail!("it has a DOCTYPE, which this format never needs"),
            Event::Eof => bail!("it ends before </{root}>; export it again"),
            _ => {}
        }
        Ok(None)
    };
    loop {
        match step(&mut reader) {
            Ok(None) => {}
            Ok(Some(root)) => return Ok(root),
            Err(error) => {
                let read = text.as_bytes().iter().take(reader.buffer_position() as usize);
                return Err(anyhow!("line {}: {error}", read.filter(|byte| **byte == b'\n').count() + 1));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deep_cut_or_self_expanding_documents_are_refused_with_their_line() {
        let message = |text: &str| children(text, "a", |_| Ok(())).unwrap_err().to_string();
        assert_eq!(message(&"<a>".repeat(1_000_000)), "line 1: it nests deeper than the limit of 64 levels");
        assert!(message("<a>\n<b>").starts_with("line 2: it ends before </a>"));
        assert!(message("<!DOCTYPE a [<!ENTITY x \"y\">]><a>&x;</a>").contains("DOCTYPE"));
        assert!(message("<html/>").contains("its root is html"));
    }
}
