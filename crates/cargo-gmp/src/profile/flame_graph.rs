//! A profile as a flame graph: one SVG file, with each task's label at the top.

use std::io::{self, Write};

use inferno::flamegraph::color::{Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Options};

use super::{Owner, Profile};

const TASK: Color = Color::new(170, 215, 160);
const USER: Color = Color::new(250, 160, 70);
const DEPENDENCY: Color = Color::new(165, 200, 235);
const RUNTIME: Color = Color::new(210, 210, 210);

impl Profile {
    pub fn write_flame_graph(&self, title: String, file: impl Write) -> io::Result<()> {
        let (mut colours, mut lines) = (PaletteMap::default(), Vec::new());
        // inferno gives the root no name.
        colours.insert("", RUNTIME);
        for stack in self.stacks() {
            let frames = stack.frames.iter().rev().map(|it| match it.owner {
                Owner::User => (&*it.function, USER),
                Owner::Dependency => (&*it.function, DEPENDENCY),
                Owner::Runtime => (&*it.function, RUNTIME),
            });
            let mut names = Vec::new();
            for (name, colour) in [(stack.task, TASK)].into_iter().chain(frames) {
                // In inferno's input, a semicolon parts two frames.
                let name = name.replace(';', ",");
                // Line tables alone give names no path, so the user may share one with std.
                if colours.get(&name) != Some(USER) {
                    colours.insert(&name, colour);
                }
                names.push(name);
            }
            let micros = (stack.nanos / 1e3).ceil();
            lines.push(format!("{} {micros}", names.join(";")));
        }
        let mut options = Options::default();
        options.title = title;
        options.subtitle = Some(
            "Green: the task. Orange: your code. Blue: dependencies. Grey: gmp, std and the C library."
                .to_owned(),
        );
        options.count_name = "µs".to_owned();
        options.name_type = String::new();
        options.text_truncate_direction = flamegraph::TextTruncateDirection::Right;
        // A browser opens a tall graph at its top, so that is where it has to begin.
        options.direction = flamegraph::Direction::Inverted;
        // Neighbours often have one colour.
        options.stroke_color = StrokeColor::Color(Color::new(255, 255, 255));
        options.palette_map = Some(&mut colours);
        flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), file)
    }
}

#[cfg(test)]
mod tests {
    use crate::profile::tests::{SHOP, profile};

    #[test]
    fn it_has_each_share_and_a_name_stays_text() {
        let mut svg = Vec::new();
        let profile = profile(SHOP).unwrap();
        profile.write_flame_graph("a".into(), &mut svg).unwrap();
        let svg = String::from_utf8(svg).unwrap();
        for (name, share) in [
            ("malloc", "60.00%"),
            ("shop::hash", "60.00%"),
            ("&quot;&lt;/text&gt;, a 1&quot;", "20.00%"),
            ("gmp::poll", "10.00%"),
        ] {
            let title = svg.split("<title>").find(|it| it.starts_with(name));
            let title = title.expect(name).split_once("</title>").unwrap().0;
            assert!(title.contains(share), "{title}");
        }
        assert!(!svg.contains("core::iter::fold"));
        let root = svg.split("<title>").find(|it| it.starts_with("all ("));
        assert!(root.unwrap().contains("rgb(210,210,210)"));
    }
}
