//! Picks cells out of JSON Lines, as text. `jiter` does the parsing.

use jiter::{Jiter, JiterError, Peek};

use crate::error::{Error, Result};

/// The way from an object or a list to one of its values.
#[derive(Clone, PartialEq)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// Cell `r` is `bytes[offsets[r]..offsets[r + 1]]`, as in an Arrow array.
pub struct Cells {
    pub offsets: Vec<i32>,
    pub bytes: Vec<u8>,
}

pub struct Picked {
    /// The line of each row, from 0. A blank line is no row.
    pub lines: Vec<i32>,
    pub columns: Vec<Cells>,
}

/// The paths as a tree.
#[derive(Default)]
struct PathNode {
    /// The columns whose path ends here.
    columns: Vec<usize>,
    children: Vec<(Step, PathNode)>,
}

impl PathNode {
    fn insert(&mut self, path: &[Step], column: usize) {
        let Some((step, rest)) = path.split_first() else { return self.columns.push(column) };
        let known = self.children.iter().position(|(other, _)| other == step);
        let child = known.unwrap_or_else(|| {
            self.children.push((step.clone(), Self::default()));
            self.children.len() - 1
        });
        self.children[child].1.insert(rest, column);
    }

    fn child(&self, is_it: impl Fn(&Step) -> bool) -> Option<&Self> {
        self.children.iter().find(|(step, _)| is_it(step)).map(|(_, child)| child)
    }
}

/// The value at each path of each line's object. One that is absent, null or NaN is empty.
pub fn pick(block: &[u8], paths: &[Vec<Step>]) -> Result<Picked> {
    i32::try_from(block.len()).map_err(|_| Error::Misuse("the block is too large"))?;
    let mut root = PathNode::default();
    paths.iter().enumerate().for_each(|(column, path)| root.insert(path, column));

    let most_rows = 1 + memchr::memchr_iter(b'\n', block).count();
    let mut picked = Picked { lines: with_room(most_rows)?, columns: Vec::new() };
    for _ in paths {
        let mut offsets = with_room(1 + most_rows)?;
        offsets.push(0);
        picked.columns.push(Cells { offsets, bytes: Vec::new() });
    }

    let mut start = 0;
    for (line, end) in memchr::memchr_iter(b'\n', block).chain([block.len()]).enumerate() {
        let text = block[start..end].trim_ascii();
        start = end + 1;
        if text.is_empty() {
            continue;
        }
        // No cell is longer than its line.
        for cells in &mut picked.columns {
            cells.bytes.try_reserve(text.len())?;
        }
        let mut json = Jiter::new(text).with_allow_inf_nan();
        let is_whole_object = text[0] == b'{'
            && visit(&mut json, Peek::Object, &root, &mut picked.columns).is_ok()
            && json.finish().is_ok();
        if !is_whole_object {
            return Err(Error::Fault { column: "block", kind: "json", row: line });
        }
        picked.lines.push(line as i32);
        picked.columns.iter_mut().for_each(|cells| cells.offsets.push(cells.bytes.len() as i32));
    }
    Ok(picked)
}

fn with_room<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len)?;
    Ok(values)
}

/// Reads the value that `peek` begins, and keeps those parts of it that `node` asks for.
fn visit(
    json: &mut Jiter,
    peek: Peek,
    node: &PathNode,
    columns: &mut [Cells],
) -> std::result::Result<(), JiterError> {
    let start = json.current_index();
    let mut visit_child = |json: &mut Jiter, peek, child: Option<&PathNode>| match child {
        Some(child) => visit(json, peek, child, columns),
        None => json.known_skip(peek),
    };
    let cell = match peek {
        Peek::String => json.known_str()?.as_bytes(),
        Peek::Object => {
            let mut next = json.known_object()?;
            while let Some(key) = next {
                let child = node.child(|step| matches!(step, Step::Key(name) if name == key));
                let peek = json.peek()?;
                visit_child(json, peek, child)?;
                next = json.next_key()?;
            }
            json.slice_to_current(start)
        }
        Peek::Array => {
            let (mut next, mut index) = (json.known_array()?, 0);
            while let Some(peek) = next {
                visit_child(json, peek, node.child(|step| *step == Step::Index(index)))?;
                (next, index) = (json.array_step()?, index + 1);
            }
            json.slice_to_current(start)
        }
        Peek::Null | Peek::NaN => json.known_skip(peek).map(|()| &b""[..])?,
        _ if peek.is_num() => json.known_number_bytes(peek)?,
        _ => json.known_skip(peek).map(|()| json.slice_to_current(start))?,
    };
    for &column in &node.columns {
        // Of a key that is given twice, the last value counts.
        let Cells { offsets, bytes } = &mut columns[column];
        bytes.truncate(offsets[offsets.len() - 1] as usize);
        bytes.extend_from_slice(cell);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_keep_their_digits_and_their_lines() {
        let block = b"{\"a\": 1.50, \"b\": [0, \"\\u00e9\"]}\r\n\n{\"b\": [], \"a\": NaN}\n";
        let key = |name: &str| Step::Key(name.into());
        let picked = pick(block, &[vec![key("a")], vec![key("b"), Step::Index(1)]]).unwrap();
        assert_eq!(picked.lines, [0, 2]);
        let cells = picked.columns.iter().map(|cells| (&cells.offsets[..], &cells.bytes[..]));
        assert!(cells.eq([(&[0, 4, 4][..], &b"1.50"[..]), (&[0, 2, 2], "é".as_bytes())]));
    }
}
