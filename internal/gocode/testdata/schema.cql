CREATE TYPE shop.address (street text);
CREATE TABLE shop.users (
  id uuid PRIMARY KEY, name text, age int, score float, born timestamp,
  tags set<text>, home frozen<address>, spot tuple<int, int>, face vector<float, 3>
);
CREATE TABLE shop.orders (user uuid, number int, cents bigint, PRIMARY KEY (user, number));
