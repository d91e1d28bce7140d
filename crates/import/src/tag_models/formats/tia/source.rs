//! Reads the declarations of a TIA Portal external source file (`.db`, `.udt`, `.scl`), and skips its code.

use std::iter::Peekable;

use anyhow::{Result, anyhow, bail, ensure};
use tagbridge_model::Kind;

use super::tokens::{Token, tokens};
use crate::sheet::normalised;
use crate::tag_models::formats::plc::{Addressing, DataType, Program, Scope, Variable, elementary_kind};
use crate::tag_models::notes::Notes;

const MAX_DEPTH: usize = 32;
/// These keywords take the rest of their line.
const HEADER_LINES: [&str; 9] = [
    "TITLE",
    "AUTHOR",
    "FAMILY",
    "NAME",
    "VERSION",
    "NON_RETAIN",
    "KNOW_HOW_PROTECT",
    "READ_ONLY",
    "UNLINKED",
];

pub fn parse(text: &str, node_prefix: &str, notes: &mut Notes) -> Result<Program> {
    let mut parser = Parser { tokens: tokens(text).peekable(), line: 1 };
    let mut program = Program::new(Addressing::Siemens);
    parser
        .blocks(node_prefix, &mut program, notes)
        .map_err(|error| anyhow!("line {}: {error}", parser.line))?;
    Ok(program)
}

/// Whether attributes such as `ExternalAccessible := 'False'` close a block or a member to OPC UA.
fn is_closed(attributes: &str) -> bool {
    let closing = ["externalaccessiblefalse", "s7hmiaccessiblefalse", "dbaccessiblefromopcuafalse"];
    attributes.split(';').any(|attribute| closing.contains(&&*normalised(attribute)))
}

/// An instance stores an in-out parameter that is a number or a Boolean, and only a pointer to any other.
fn is_passed_by_value(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Named(name) if elementary_kind(name).is_some_and(|kind| kind != Kind::Text))
}

struct Parser<'a, I: Iterator<Item = (usize, Token<'a>)>> {
    tokens: Peekable<I>,
    /// The line of the last token that was taken.
    line: usize,
}

impl<'a, I: Iterator<Item = (usize, Token<'a>)>> Parser<'a, I> {
    fn peek(&mut self) -> Option<Token<'a>> {
        while self.tokens.next_if(|(_, token)| matches!(token, Token::Comment(_))).is_some() {}
        self.tokens.peek().map(|(_, token)| *token)
    }

    fn take(&mut self) -> Result<Token<'a>> {
        self.peek();
        let (line, token) =
            self.tokens.next().ok_or_else(|| anyhow!("it ends within a block; export it again"))?;
        self.line = line;
        Ok(token)
    }

    /// The next token in upper case, if it is a word.
    fn keyword(&mut self) -> String {
        if let Some(Token::Word(word)) = self.peek() { word.to_uppercase() } else { String::new() }
    }

    fn name(&mut self) -> Result<&'a str> {
        match self.take()? {
            Token::Word(name) | Token::Name(name) => Ok(name),
            _ => bail!("a name is missing"),
        }
    }

    fn skip_past(&mut self, end: Token) -> Result<()> {
        loop {
            match (self.take()?, end) {
                (Token::Word(word), Token::Word(end)) if word.eq_ignore_ascii_case(end) => return Ok(()),
                (token, end) if token == end => return Ok(()),
                _ => {}
            }
        }
    }

    /// The comment that follows on the line of the last token.
    fn comment(&mut self) -> Option<String> {
        match self.tokens.peek() {
            Some((line, Token::Comment(text))) if *line == self.line => Some((*text).to_owned()),
            _ => None,
        }
    }

    fn blocks(&mut self, node_prefix: &str, program: &mut Program, notes: &mut Notes) -> Result<()> {
        while self.peek().is_some() {
            let block = self.keyword();
            self.take()?;
            match block.as_str() {
                "TYPE" | "FUNCTION_BLOCK" => {
                    let name = self.name()?.to_lowercase();
                    program.types.insert(name, self.interface()?.0);
                }
                "DATA_BLOCK" => match (self.name()?, self.interface()?) {
                    (name, (_, false)) => notes.left_out("data blocks that are not open to OPC UA", name),
                    (name, (data_type, true)) => {
                        let node_prefix = format!("{node_prefix}\"{name}\".");
                        program.scopes.push(Scope {
                            path: vec![name.to_owned()],
                            node_prefix,
                            data_type,
                            is_served: true,
                        });
                    }
                },
                "FUNCTION" | "ORGANIZATION_BLOCK" => {}
                _ => bail!("a block must start with DATA_BLOCK, TYPE, FUNCTION_BLOCK or FUNCTION"),
            }
            self.skip_past(Token::Word(&format!("END_{block}")))?;
        }
        Ok(())
    }

    /// A block's header and declarations: its data type, and whether it is open to OPC UA.
    fn interface(&mut self) -> Result<(DataType, bool)> {
        let (mut members, mut is_open) = (Vec::new(), true);
        loop {
            let keyword = self.keyword();
            if keyword == "BEGIN" || keyword.starts_with("END_") {
                return Ok((DataType::Structure(members), is_open));
            } else if HEADER_LINES.contains(&keyword.as_str()) {
                self.take()?;
                while self.tokens.next_if(|(line, _)| *line == self.line).is_some() {}
            } else if keyword == "VAR" || keyword.starts_with("VAR_") {
                self.take()?;
                let is_constant = self.keyword() == "CONSTANT";
                while matches!(&*self.keyword(), "RETAIN" | "NON_RETAIN" | "DB_SPECIFIC" | "CONSTANT") {
                    self.take()?;
                }
                let mut section = self.members("END_VAR", 0)?;
                if keyword == "VAR_IN_OUT" {
                    for member in section.iter_mut().filter(|member| !is_passed_by_value(&member.data_type)) {
                        member.data_type = DataType::Reference;
                    }
                }
                // Temporary variables and constants are not stored in the block.
                if !is_constant && keyword != "VAR_TEMP" {
                    members.extend(section);
                }
            } else if let Some(Token::Attributes(attributes)) = self.peek() {
                is_open &= !is_closed(attributes);
                self.take()?;
            } else if members.is_empty() {
                return Ok((self.data_type(0)?.0, is_open));
            } else {
                // A function block's code need not start with BEGIN.
                return Ok((DataType::Structure(members), is_open));
            }
        }
    }

    fn members(&mut self, end: &str, depth: usize) -> Result<Vec<Variable>> {
        let mut members = Vec::new();
        while self.keyword() != end {
            let (name, mut is_served) = (self.name()?.to_owned(), None);
            loop {
                match self.take()? {
                    Token::Sign(':') => break,
                    Token::Attributes(attributes) if is_closed(attributes) => is_served = Some(false),
                    // `Bits AT Word : …` overlays another variable.
                    Token::Attributes(_) | Token::Word(_) | Token::Name(_) => {}
                    _ => bail!("the declaration of {name} has no colon before its data type"),
                }
            }
            let (data_type, comment) = self.data_type(depth + 1)?;
            // A length or a start value may follow, but no further declaration.
            while self.peek() != Some(Token::Sign(';')) {
                let is_colon = self.take()? == Token::Sign(':');
                let follows_name =
                    matches!(self.peek(), Some(Token::Word(word)) if word.starts_with(char::is_alphabetic));
                ensure!(
                    !(is_colon && follows_name) && self.keyword() != end,
                    "the declaration of {name} has no semicolon"
                );
            }
            self.take()?;
            let description = comment.or_else(|| self.comment());
            members.push(Variable { name, data_type, description, is_served, ..Variable::default() });
        }
        self.take()?;
        Ok(members)
    }

    /// A data type. The comment of a structure stands after its first word, so that is returned too.
    fn data_type(&mut self, depth: usize) -> Result<(DataType, Option<String>)> {
        ensure!(depth < MAX_DEPTH, "it nests deeper than the limit of {MAX_DEPTH} levels");
        let (keyword, name) = (self.keyword(), self.name()?);
        match keyword.as_str() {
            "STRUCT" => {
                let comment = self.comment();
                Ok((DataType::Structure(self.members("END_STRUCT", depth)?), comment))
            }
            "ARRAY" => {
                let mut written = String::new();
                while self.keyword() != "OF" {
                    match self.take()? {
                        Token::Word(word) | Token::Name(word) => written += word,
                        Token::Sign(sign) => written.push(sign),
                        _ => {}
                    }
                }
                self.take()?;
                let (element, comment) = self.data_type(depth + 1)?;
                Ok((DataType::Array { bounds: bounds(&written), element: element.into() }, comment))
            }
            _ => Ok((DataType::Named(name.to_owned()), None)),
        }
    }
}

/// The first index and the length of `[1..10]`.
fn bounds(written: &str) -> Option<(i64, u32)> {
    let (first, last) = written.strip_prefix('[')?.strip_suffix(']')?.split_once("..")?;
    let (first, last) = (i64::from(first.parse::<i32>().ok()?), i64::from(last.parse::<i32>().ok()?));
    Some((first, (last - first + 1).try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]

        #[test]
        fn no_text_causes_a_panic_or_an_endless_loop(
            text in "(DATA_BLOCK |TYPE |STRUCT |END_STRUCT|VAR |Array|of |a |[\"'{}:;\\[\\].é\r\n]|//|\\(\\*|\\*\\)){0,20}"
        ) {
            let result = parse(&text, "s=", &mut Notes::default());
            prop_assert!(result.err().is_none_or(|error| error.to_string().starts_with("line ")));
        }
    }
}
