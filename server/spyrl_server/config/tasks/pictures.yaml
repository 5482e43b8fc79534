# Vision-Zero: each player describes a picture, and the spy's is another. `vision-zero` plays it.
degradation: edit  # or blank, or cover
game:
  picture_size: 512
  players: 4
  mask: 0.4  # the share of a picture that is covered, where it has no edited copy
  turns: sequential
  rounds: 2
  think: false
  max_output_tokens: 48
  max_vote_tokens: 512
fouls: {unfinished: true}
score: objects

plain: Describe the objects in this picture in one sentence.
perform: |
  {% for output in earlier %}
  Player {{ loop.index0 % players + 1 }} said:
  {{ output }}
  {% endfor %}
  {% if spy %}
  You are the spy, and cannot see the others' picture. Say what it is likely to show.
  {% endif %}
  Describe the objects in this picture in one sentence.

vote: |
  {% for output in outputs %}
  Player {{ loop.index }} said:
  {{ output }}
  {% endfor %}
  One player saw another picture than this one. Check each clue against the picture, and then put that player's number inside \boxed{}, or N/A if you cannot tell.

match: |
  Description:
  {{ output }}
  Is this description of the picture correct? Answer Yes or No.
